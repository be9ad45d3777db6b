"""How far a workspace lags behind its sources, and whether its worklist can be trusted today."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any, NamedTuple
from urllib.parse import unquote

import msgspec

from oncorisk.core.records import Kind
from oncorisk.core.settings import Settings
from oncorisk.core.storage import read_parquet
from oncorisk.ingest.receipts import Receipt
from oncorisk.jobs.stream_report import read_reports
from oncorisk.warehouse.records import Records
from oncorisk.warehouse.sql import Run
from oncorisk.warehouse.workspace import Workspace

Facts = dict[str, Any]


class _Load(NamedTuple):
    delivery: int
    time: datetime
    detail: str


def reasons_stale(run: Run | None, settings: Settings) -> Iterator[str]:
    if run is None:
        yield "Nothing has been published."
        return
    if (hours := (seconds_since(last_scored(run)) or 0) / 3600) > settings.operations.stale_hours:
        yield f"Nothing has been scored for {hours:,.0f} hours."
    if (days := data_age_days(run, settings)) > settings.web.stale_days:
        yield f"The worklist's data is {days:,} days old."


def data_age_days(run: Run, settings: Settings) -> int:
    return (datetime.now(settings.timezone).date() - run.as_of).days


def last_scored(run: Run) -> datetime:
    return datetime.fromisoformat(run.summary["rescored"]) if "rescored" in run.summary else run.finished


def seconds_since(time: datetime | None) -> int | None:
    return round((datetime.now(UTC) - time).total_seconds()) if time else None


def of_records(records: Records, run: Run | None) -> Facts:
    """From the receipts, since a compaction or a `forget` makes a version and leaves nothing to score."""
    scored = run.records_version + 1 if run else 0  # the delivery that made its version
    loads = _latest_receipts(records, scored)
    waiting = [load for load in loads if load.delivery > scored]
    loaded = max((load.time for load in loads), default=None)
    receipts = (msgspec.json.decode(load.detail, type=Receipt) for load in waiting)
    return {
        "loaded": loaded,
        "seconds_since_loaded": seconds_since(loaded),
        "unscored": sum(counts.accepted for receipt in receipts for counts in receipt.counts.values()),
        "unscored_seconds": seconds_since(min((load.time for load in waiting), default=None)),
    }


def _latest_receipts(records: Records, after: int) -> list[_Load]:
    """All those after a delivery, and the newest. A file's name starts with the last delivery it can hold."""
    loads: list[_Load] = []
    newest = 0
    for file in sorted(records.files(Kind.RECEIPT), key=lambda file: file.path.name, reverse=True):
        if int(file.path.name.partition("-")[0]) <= min(after, newest):
            break
        rows = read_parquet(file.path, ["delivery", "version_time", "detail"])
        # Arrow would import pandas to convert a time, which takes longer than all the rest.
        times = (datetime.fromtimestamp(each / 1e6, UTC) for each in rows[1].cast("int64").to_pylist())
        loads += map(_Load, rows[0].to_pylist(), times, rows[2].to_pylist())
        newest = max(newest, *rows[0].to_pylist())
    return loads


def of_streams(workspace: Workspace) -> list[Facts]:
    return [
        {"running": report.running, "behind_seconds": seconds_since(report.caught_up)}
        | msgspec.structs.asdict(report)
        for report in read_reports(workspace)
    ]


def of_pulls(workspace: Workspace) -> Iterator[Facts]:
    for path in sorted((workspace.root / "pull").glob("*/state.json"), key=str):
        from oncorisk.ingest.bulk.state import Purpose, State  # with the HTTP client, which takes a while

        if state := State.load(path):
            yield {
                "source": unquote(path.parent.name),
                "loaded_up_to": state.loaded_up_to,
                "behind_seconds": seconds_since(state.loaded_up_to),
                "unfinished": bool(state.job and state.job.purpose != Purpose.DONE),
            }
