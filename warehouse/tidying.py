"""Deleting runs from the history, and the files and logs that no current Delta table needs."""

from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from oncorisk.core import storage
from oncorisk.core.errors import WorkspaceBusyError
from oncorisk.warehouse import history, locks
from oncorisk.warehouse.delta import make_commit_durable, open_delta
from oncorisk.warehouse.records import FORMAT_VERSION, Records
from oncorisk.warehouse.workspace import Workspace

if TYPE_CHECKING:
    from deltalake import DeltaTable

# Delta keeps a month of commits and a week of replaced files' names, which for a stream are a million each.
# An open table reads its log lazily, so the log is cut only here, where the locks keep readers away.
_SHORT_LOG = {
    "delta.logRetentionDuration": "interval 1 hours",
    "delta.deletedFileRetentionDuration": "interval 1 hours",
    "delta.enableExpiredLogCleanup": "false",
}
_MANY_COMMITS = 200


def tidy_history(workspace: Workspace, expired: set[str]) -> None:
    """Delete these runs, with their rescorings. The caller keeps runs and rescorings away."""
    for name in history.names(workspace):
        if (table := history.open_table(workspace, name)) is None:
            continue
        locks.confirm()
        with storage.explained(folder := workspace.table("history") / name):
            if going := [each for each in _partitions(table) if _run_of(each) in expired]:
                table.delete("run_id IN ('" + "', '".join(going) + "')")
                make_commit_durable(folder, table.version())
            table.vacuum(retention_hours=0, enforce_retention_duration=False, dry_run=False, full=True)
            _shorten_log(folder, table)


def runs_in_history(workspace: Workspace) -> set[str]:
    tables = filter(None, (history.open_table(workspace, name) for name in history.names(workspace)))
    return {_run_of(partition) for table in tables for partition in _partitions(table)}


def tidy_records(workspace: Workspace) -> None:
    """No row is lost. It is put off while an export reads. The caller keeps runs and rescorings away."""
    with locks.append_lock(workspace), suppress(WorkspaceBusyError), locks.between_readers(workspace):
        records = Records(workspace)
        if table := open_delta(records.folder, "The records table", FORMAT_VERSION):
            records.vacuum()
            with storage.explained(records.folder):
                _shorten_log(records.folder, table)


def _partitions(table: "DeltaTable") -> list[str]:
    return [partition["run_id"] for partition in table.partitions()]


def _run_of(partition: str) -> str:
    return partition.removesuffix(history.rescorings_of(""))


def _shorten_log(folder: Path, table: "DeltaTable") -> None:
    if table.version() >= _MANY_COMMITS:
        locks.confirm()
        if not _SHORT_LOG.items() <= table.metadata().configuration.items():
            table.alter.set_table_properties(_SHORT_LOG)
            make_commit_durable(folder, table.version())
        table.cleanup_metadata()
