"""The append-only Delta table of record versions, quarantine rows, receipts and snapshots."""

import json
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple
from uuid import uuid4

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from oncorisk.core import storage
from oncorisk.core.errors import OncoriskError
from oncorisk.core.records import RECORDS, Kind
from oncorisk.warehouse import locks
from oncorisk.warehouse.delta import PROPERTIES, description, log_entry, make_commit_durable, open_delta
from oncorisk.warehouse.workspace import Workspace

FORMAT_VERSION = 1
ROW_GROUP = 100_000
_STORED = RECORDS.remove(RECORDS.get_field_index("kind"))  # Delta keeps a partition's value in its log
_MOSTLY_DISTINCT = {"id", "line", "entry", "version_time", "aliases", "text", "detail"}


class DataFile(NamedTuple):
    path: Path
    kind: Kind
    size: int
    rows: int


class Records:
    """The table as it stood at one version: the newest, unless another is named."""

    def __init__(self, workspace: Workspace, version: int | None = None) -> None:
        self.folder = workspace.table("records")
        self._table = self._open(version)
        self._committing: set[Path] = set()

    @property
    def version(self) -> int | None:
        """None until something has been loaded."""
        return None if self._table is None else self._table.version()

    def files(self, kind: Kind) -> list[DataFile]:
        if self._table is None:
            return []
        # `pa.table` would import pandas, which doubles the time of `status`.
        actions = pa.RecordBatchReader.from_stream(self._table.get_add_actions(flatten=True)).read_all()
        return sorted(
            DataFile(self.folder / action["path"], kind, action["size_bytes"], action["num_records"])
            for action in actions.to_pylist()
            if action["partition.kind"] == kind
        )

    def read(self, kind: Kind, columns: Sequence[str] | None = None) -> pa.Table:
        """A whole partition in memory, so not for facts in a real workspace."""
        tables = [read_file(file, columns) for file in self.files(kind)]
        return pa.concat_tables(tables) if tables else RECORDS.empty_table().select(columns or RECORDS.names)

    @contextmanager
    def appending(self) -> Iterator["Appender"]:
        """Start the next delivery, under the append lock. Whatever is not committed is removed."""
        appender = Appender(self.folder, 1 if self.version is None else self.version + 2)
        appender.discard()  # a killed ingest had this number, since it made no version
        try:
            yield appender
        finally:
            with suppress(OncoriskError):  # the next delivery, or a vacuum, will do it
                committed = log_entry(self.folder, appender.delivery - 1).exists()
                # Even then there may be others: a lost worker's task leaves its file and is run again.
                appender.discard(keep=self._committing if committed else ())

    def commit(self, files: Iterable[DataFile], *, replacing: Iterable[DataFile] = ()) -> None:
        """Make an appender's files visible, all at once, and move to the new version."""
        from deltalake import CommitProperties, Schema
        from deltalake.transaction import AddAction, RemoveAction, create_table_with_add_actions

        files, now = list(files), int(time.time() * 1000)
        self._committing |= {file.path for file in files}
        added = [
            AddAction(
                self._name(file),
                file.size,
                {"kind": file.kind},
                now,
                True,
                json.dumps({"numRecords": file.rows}),
            )
            for file in files
        ]
        removed = [
            RemoveAction(path=self._name(file), data_change=True, deletion_timestamp=now)
            for file in replacing
        ]
        schema = Schema.from_arrow(RECORDS)
        locks.confirm()
        with storage.explained(self.folder):
            if self._table is None:
                create_table_with_add_actions(
                    str(self.folder),
                    schema,
                    added,
                    partition_by=["kind"],
                    description=description("records", FORMAT_VERSION),
                    configuration=PROPERTIES,
                    storage_options=storage.delta_options(self.folder),
                )
            else:
                # Opened again for a role's keys, which may have expired during a long load.
                table = self._open(self.version) if storage.is_remote(self.folder) else self._table
                table.create_write_transaction(
                    [*removed, *added],
                    "append",
                    schema,
                    partition_by=["kind"],
                    # The rows carry this version's number, so they must not go in as a later one.
                    commit_properties=CommitProperties(max_commit_retries=0),
                )
        self._table = self._open()
        make_commit_durable(self.folder, self._table.version())

    def vacuum(self) -> None:
        """Delete every file that this version does not hold. The caller holds both locks."""
        current = {file.path for kind in Kind for file in self.files(kind)}
        _delete(set(self.folder.glob("kind=*/*")) - current)

    def _open(self, version: int | None = None) -> Any:
        return open_delta(self.folder, "The records table", FORMAT_VERSION, version)

    def _name(self, file: DataFile) -> str:
        return file.path.relative_to(self.folder).as_posix()


def read_file(
    file: DataFile, columns: Sequence[str] | None = None, *, dictionaries: Sequence[str] = ()
) -> pa.Table:
    """The text columns named in `dictionaries` stay dictionary-encoded."""
    names = list(columns or RECORDS.names)
    stored = [name for name in names if name != "kind"]
    rows = storage.read_parquet(file.path, stored, use_threads=False, dictionaries=dictionaries)
    if "kind" in names:
        rows = rows.append_column("kind", pa.repeat(file.kind.value, len(rows)))
    encoded = pa.dictionary(pa.int32(), pa.string())
    fields = (
        field.with_type(encoded) if field.name in dictionaries else field
        for field in map(RECORDS.field, names)
    )
    return rows.select(names).cast(pa.schema(fields))


@dataclass(frozen=True)
class Appender:
    """Writes one delivery's Parquet files, on any worker. Nobody sees them before `Records.commit`."""

    folder: Path
    delivery: int

    def write(self, tables: Iterable[pa.Table]) -> list[DataFile]:
        """Write RECORDS tables into one new file for each kind that they hold."""
        try:
            return self._write(tables)
        except OSError as error:
            raise OncoriskError(
                f"Cannot write in {self.folder}: {error.strerror}. Nothing was changed."
            ) from None

    def _write(self, tables: Iterable[pa.Table]) -> list[DataFile]:
        partitions: dict[Kind, _Partition] = {}
        with ExitStack() as open_files:
            for table in tables:
                kinds = pc.unique(table["kind"]).to_pylist()
                for kind in map(Kind, kinds):
                    if kind not in partitions:
                        path = self.folder / f"kind={kind}" / f"{self.delivery:08}-{uuid4().hex}.parquet"
                        partitions[kind] = _Partition(path, kind, open_files)
                    rows = table if len(kinds) == 1 else table.filter(pc.equal(table["kind"], kind.value))
                    partitions[kind].add(rows.drop_columns("kind"))
            return [partition.finish() for partition in partitions.values()]

    def discard(self, keep: Iterable[Path] = ()) -> None:
        _delete(set(self.folder.glob(f"kind=*/{self.delivery:08}-*")).difference(keep))


def _delete(paths: set[Path]) -> None:
    locks.confirm()
    for path in paths:
        path.unlink(missing_ok=True)


class _Partition:
    """A Parquet file being written, with no statistics: they would copy ids and text into its footer."""

    _BUFFER_BYTES = 64 << 20

    def __init__(self, path: Path, kind: Kind, open_files: ExitStack) -> None:
        self._path, self._kind = path, kind
        # A power cut must not leave the log naming a file with no content.
        self._file = open_files.enter_context(storage.writing(path, durable=True))
        repetitive = [name for name in _STORED.names if name not in _MOSTLY_DISTINCT]
        self._writer = open_files.enter_context(
            pq.ParquetWriter(self._file, _STORED, use_dictionary=repetitive, write_statistics=False)
        )
        self._waiting: list[pa.Table] = []
        self._rows = self._waiting_rows = self._waiting_bytes = 0

    def add(self, rows: pa.Table) -> None:
        self._waiting.append(rows)
        self._waiting_rows += len(rows)
        self._waiting_bytes += rows.get_total_buffer_size()
        if self._waiting_rows >= ROW_GROUP or self._waiting_bytes >= self._BUFFER_BYTES:
            self._flush()

    def finish(self) -> DataFile:
        self._flush()
        self._writer.close()
        return DataFile(self._path, self._kind, self._file.tell(), self._rows)

    def _flush(self) -> None:
        if self._waiting:
            self._writer.write_table(pa.concat_tables(self._waiting), row_group_size=2 * ROW_GROUP)
        self._rows += self._waiting_rows
        self._waiting, self._waiting_rows, self._waiting_bytes = [], 0, 0
