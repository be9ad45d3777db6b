"""Every run's scores, tasks and model inputs, as Delta tables partitioned by run."""

from collections.abc import Iterable
from itertools import chain

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable, WriterProperties, write_deltalake

from oncorisk.core import storage
from oncorisk.warehouse import locks
from oncorisk.warehouse.delta import PROPERTIES, description, make_commit_durable, open_delta
from oncorisk.warehouse.workspace import Workspace

FORMAT_VERSION = 1
# The writer holds a row group, a file and some batches in memory. Its own limits come to over a gigabyte.
_BATCH_BYTES, _GROUP_BYTES, _FILE_BYTES = 256 << 10, 4 << 20, 16 << 20


def append(workspace: Workspace, name: str, parts: Iterable[pa.Table]) -> None:
    """Add one run's rows, which have a `run_id`, in one commit and with one part in memory at a time."""
    filled = (part for part in parts if len(part))
    batches = (
        batch for part in filled for batch in part.to_batches(_rows_in(_BATCH_BYTES, part)) if len(batch)
    )
    if (first := next(batches, None)) is None:
        return
    folder, table = workspace.table("history") / name, open_table(workspace, name)
    groups = WriterProperties(compression="SNAPPY", max_row_group_size=_rows_in(_GROUP_BYTES, first))
    locks.confirm()
    with storage.explained(folder):
        write_deltalake(
            table or str(folder),
            pa.RecordBatchReader.from_batches(first.schema, chain([first], batches)),
            mode="append",
            schema_mode="merge",
            partition_by="run_id",
            target_file_size=_FILE_BYTES,
            writer_properties=groups,
            description=description("history", FORMAT_VERSION),
            configuration=PROPERTIES,
            storage_options=None if table else storage.delta_options(folder),
        )
    storage.make_durable(folder / f"run_id={first['run_id'][0]}")
    make_commit_durable(folder, table.version() if table else 0)


def _rows_in(size: int, rows: pa.Table | pa.RecordBatch) -> int:
    return max(1, size * len(rows) // rows.nbytes)


def read(workspace: Workspace, name: str, run_id: str, where: pc.Expression | None = None) -> pa.Table | None:
    """One run's rows; None if no run wrote this table. Only runs that the SQL warehouse lists are whole."""
    if (table := open_table(workspace, name)) is None:
        return None
    of_run = pc.field("run_id") == run_id
    return table.to_pyarrow_dataset().to_table(filter=of_run if where is None else of_run & where)


def rescorings_of(run_id: str) -> str:
    """What a stream rescored in a run is filed under this id, with `rescored` and `records_version`."""
    return f"{run_id}-stream"


def open_table(workspace: Workspace, name: str) -> DeltaTable | None:
    return open_delta(workspace.table("history") / name, f"The {name} history", FORMAT_VERSION)


def erase(workspace: Workspace, source: str, patient_ids: Iterable[str]) -> None:
    """Rewrite each run that holds her. Delta's own delete would put her id in the log, in its predicate."""
    hers = (pc.field("source") == source) & pc.field("patient_id").isin(list(patient_ids))
    for name in names(workspace):
        if (table := open_table(workspace, name)) is None:
            storage.remove(workspace.table("history") / name)  # a first write that never committed
            continue
        locks.confirm()
        rows = table.to_pyarrow_dataset()
        for run_id in pc.unique(rows.to_table(["run_id"], hers)["run_id"]).to_pylist():
            others = rows.scanner(filter=(pc.field("run_id") == run_id) & ~hers).to_reader()
            write_deltalake(table, others, mode="overwrite", predicate=f"run_id = '{run_id}'")
        _vacuum(table)


def names(workspace: Workspace) -> list[str]:
    return sorted(folder.name for folder in workspace.table("history").glob("*"))


def _vacuum(table: DeltaTable) -> None:
    table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True)
