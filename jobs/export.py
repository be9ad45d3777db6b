"""Write a table to stdout."""

import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from typing import BinaryIO

import msgspec
import pyarrow as pa

from oncorisk.core.errors import UsageError
from oncorisk.core.records import Kind
from oncorisk.jobs.progress import say
from oncorisk.warehouse.spreadsheet import as_text
from oncorisk.warehouse.sql import Warehouse
from oncorisk.warehouse.sql.audit import operator
from oncorisk.warehouse.workspace import Workspace


def export(workspace: Workspace, table: str, form: str, *, all_patients: bool = False) -> None:
    if form == "parquet" and sys.stdout.isatty():
        raise UsageError(f"Parquet is binary. Send it to a file, with `> {table}.parquet`.")
    with reading(workspace, table, all_patients=all_patients) as rows:
        _WRITERS[form](rows, sys.stdout.buffer)
        sys.stdout.buffer.flush()


@contextmanager
def reading(
    workspace: Workspace, table: str, *, all_patients: bool = False
) -> Iterator[pa.RecordBatchReader]:
    """A table's rows. The audit log records that they were read."""
    if all_patients and table != "timeline":
        raise UsageError("--all-patients applies only to `export timeline`.")
    with Warehouse.open(workspace) as warehouse, ExitStack() as stack:
        if table in ("risk_scores", "worklist"):
            rows = warehouse.risk_scores() if table == "risk_scores" else warehouse.worklist()
            if warehouse.latest_run() is None:
                say("Nothing has been published yet. Run `oncorisk score`.")
        elif table in ("timeline", "unmapped_codes"):
            from oncorisk.jobs import timeline_exports
            from oncorisk.jobs.engines import Engines

            engines = stack.enter_context(Engines(workspace))
            rows = timeline_exports.read(workspace, engines, table, everyone=all_patients)
        else:
            rows = (_runs(warehouse) if table == "runs" else _quarantine(workspace)).to_reader()
        warehouse.audit(operator(), "export", table)
        yield rows


def _runs(warehouse: Warehouse) -> pa.Table:
    instant, text = pa.timestamp("us", "UTC"), pa.string()
    schema = pa.schema(
        {
            "run_id": text,
            "as_of": pa.date32(),
            "published": pa.bool_(),
            "started": instant,
            "finished": instant,
        }
        | {"cohort": pa.int64(), "synthetic": pa.bool_(), "records_version": pa.int64(), "code_lists": text}
        | dict.fromkeys(("models", "statuses", "inputs"), text)
    )
    rows = [vars(run) | run.summary | {"models": run.models} for run in warehouse.runs()]
    for row in rows:
        row.update(
            {name: msgspec.json.encode(row[name]).decode() for name in ("models", "statuses", "inputs")}
        )
    return pa.Table.from_pylist(rows, schema)


def _quarantine(workspace: Workspace) -> pa.Table:
    from oncorisk.warehouse.records import Records

    rows = Records(workspace).read(
        Kind.QUARANTINE, ["file", "line", "text", "entry", "type", "source", "delivery"]
    )
    order = [(name, "ascending") for name in ("delivery", "file", "line", "entry")]
    return rows.sort_by(order).rename_columns({"text": "reason"})


def _write_csv(rows: pa.RecordBatchReader, out: BinaryIO) -> None:
    from pyarrow.csv import CSVWriter

    with CSVWriter(out, _iso_times(rows.schema.empty_table()).schema) as writer:
        _overlapped(rows, lambda batch: writer.write(_iso_times(as_text(batch))))


def _iso_times(rows: pa.Table | pa.RecordBatch) -> pa.Table | pa.RecordBatch:
    import pyarrow.compute as pc

    def iso(column: pa.Array) -> pa.Array:
        seconds = column.cast(pa.timestamp("s", "UTC"), safe=False).cast(pa.timestamp("s")).cast(pa.string())
        return pc.utf8_replace_slice(pc.utf8_replace_slice(seconds, 10, 11, "T"), 19, 19, "+00:00")

    columns = [iso(column) if pa.types.is_timestamp(column.type) else column for column in rows.columns]
    return type(rows).from_arrays(columns, rows.schema.names)


def _write_jsonl(rows: pa.RecordBatchReader, out: BinaryIO) -> None:
    encoder = msgspec.json.Encoder()
    for batch in rows:
        out.write(encoder.encode_lines(_iso_times(batch).to_pylist()))


def _write_parquet(rows: pa.RecordBatchReader, out: BinaryIO) -> None:
    from pyarrow.parquet import ParquetWriter

    with ParquetWriter(out, rows.schema, compression="zstd") as writer:
        _overlapped(rows, writer.write_batch)


def _overlapped(rows: pa.RecordBatchReader, write: Callable[[pa.RecordBatch], None]) -> None:
    """Arrow needs no interpreter lock, so it writes each batch while the next one is read."""
    with ThreadPoolExecutor(1) as thread:
        writing = thread.submit(lambda: None)
        for batch in rows:
            writing.result()
            writing = thread.submit(write, batch)
        writing.result()


_WRITERS = {"csv": _write_csv, "jsonl": _write_jsonl, "parquet": _write_parquet}
