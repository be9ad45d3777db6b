"""Deleting what the retention settings let go, and what crashed runs left. Each night ends with it."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from oncorisk.core import storage
from oncorisk.jobs.progress import say
from oncorisk.warehouse import tidying
from oncorisk.warehouse.locks import run_lock
from oncorisk.warehouse.registry import Registered, Registry
from oncorisk.warehouse.sql import Run, Warehouse, expiry
from oncorisk.warehouse.sql.audit import operator
from oncorisk.warehouse.workspace import Workspace

UNFINISHED_RUNS = "unfinished-runs"


@contextmanager
def unfinished(workspace: Workspace, run_id: str) -> Iterator[None]:
    """Mark a run from its first history row until it is listed.

    Being unlisted does not prove a crash: with `warehouse.url` unset by mistake, every run is.
    """
    mark = workspace.root / UNFINISHED_RUNS / run_id
    storage.write_whole(mark, "")
    yield
    mark.unlink()


@dataclass(frozen=True)
class _Expired:
    histories: set[str]
    marks: list[Path]
    to_mark: list[Run]
    to_unlist: list[Run]
    models: list[Registered]

    def __str__(self) -> str:
        counts = {
            "runs' history": len(self.histories),
            "entries in the list of runs": len(self.to_unlist),
            "model versions": len(self.models),
        }
        return ", ".join(f"{what}: {count:,}" for what, count in counts.items() if count)


def prune(workspace: Workspace, *, dry_run: bool) -> None:
    with run_lock(workspace), Warehouse.open(workspace) as warehouse:
        expired = _find(workspace, warehouse)
        if not str(expired):
            say("Nothing has expired.")
        if not dry_run:
            _delete(workspace, warehouse, expired)
            return
        for run_id in sorted(expired.histories):
            print(f"history of run {run_id}")
        for run in expired.to_unlist:
            print(f"entry of run {run.run_id}")
        for model in expired.models:
            print(f"{model.name} model {model.version}")


def apply(workspace: Workspace, warehouse: Warehouse) -> None:
    """The caller keeps other runs and rescorings away."""
    _delete(workspace, warehouse, _find(workspace, warehouse))


def _delete(workspace: Workspace, warehouse: Warehouse, expired: _Expired) -> None:
    """In an order that can stop anywhere: a run says that its history is gone before any of it is."""
    if str(expired):
        warehouse.audit(operator(), "retention", str(expired))
        say(f"Retention deletes {expired}.")
    expiry.mark_history_deleted(warehouse, expired.to_mark, datetime.now(workspace.settings.timezone).date())
    tidying.tidy_history(workspace, expired.histories)
    for mark in expired.marks:
        mark.unlink()
    expiry.unlist(warehouse, expired.to_unlist)
    registry = Registry(workspace.models)
    registry.remove_unfinished()
    for model in expired.models:
        registry.delete(model)
    tidying.tidy_records(workspace)


def _find(workspace: Workspace, warehouse: Warehouse) -> _Expired:
    settings, runs = workspace.settings.retention, warehouse.runs()
    replaced = dict(_times_replaced(runs))
    old = [run for run in runs if _is_older(replaced.get(run.run_id), settings.history_days)]
    gone = {run.run_id for run in runs if expiry.HISTORY_DELETED in run.summary} | {run.run_id for run in old}

    marks = list(storage.files_under(workspace.root / UNFINISHED_RUNS))
    # Opening every history table is slow, and a night usually has nothing to look for.
    stored = tidying.runs_in_history(workspace) if marks or gone or settings.history_days else set()
    unlisted = stored - {run.run_id for run in runs}
    crashed = unlisted & {mark.name for mark in marks}
    strays = {run_id for run_id in unlisted if _is_older(_made(run_id), settings.history_days)}
    in_use = {each for run in runs if run.run_id not in gone for each in run.models.items()}
    return _Expired(
        histories=(stored & gone) | crashed | strays,
        marks=marks,
        to_mark=[run for run in old if expiry.HISTORY_DELETED not in run.summary],
        to_unlist=[run for run in old if _is_older(replaced[run.run_id], settings.runs_days)],
        models=list(_old_models(Registry(workspace.models), in_use, settings.model_days)),
    )


def _times_replaced(newest_first: list[Run]) -> Iterator[tuple[str, datetime]]:
    """When each run stopped being what navigators saw. The live one, the last published, has no such time."""
    successor = None
    for run in newest_first:
        if not run.published:
            yield run.run_id, run.finished
            continue
        if successor:
            yield run.run_id, successor.finished
        successor = run


def _old_models(registry: Registry, in_use: set[tuple[str, str]], days: int | None) -> Iterator[Registered]:
    for name in registry.names() if days else ():
        service = registry.service(name)
        for version in registry.versions(name)[:-1]:
            wanted = version in (*service.promoted[-2:], service.shadow) or (name, version) in in_use
            if not wanted and _is_older(_made(version), days):
                yield registry.get(name, version)


def _made(name: str) -> datetime:
    """A run's id and a model's version both start with their time."""
    return datetime.fromisoformat(name[:15]).replace(tzinfo=UTC)


def _is_older(time: datetime | None, days: int | None) -> bool:
    return bool(time and days and datetime.now(UTC) - time > timedelta(days=days))
