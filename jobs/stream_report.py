"""What a stream tells `status` of itself, through a small file in the workspace."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

import msgspec

from oncorisk.core import storage
from oncorisk.warehouse.workspace import Workspace

_EVERY = timedelta(seconds=10)
_SILENT_TOO_LONG = 6 * _EVERY


class Report(msgspec.Struct):
    feed: str
    last_batch: datetime | None = None
    behind: int | None = None  # files or messages that have arrived and are not loaded
    caught_up: datetime | None = None  # what had arrived by then is loaded
    scoring_refused: str | None = None
    seen: datetime | None = None
    stopped: bool = False

    @property
    def running(self) -> bool:
        return not self.stopped and bool(self.seen and datetime.now(UTC) - self.seen < _SILENT_TOO_LONG)


def read_reports(workspace: Workspace) -> list[Report]:
    files = sorted((workspace.root / "streams").glob("*.json"), key=str)
    return [msgspec.json.decode(file.read_bytes(), type=Report) for file in files]


@contextmanager
def reporting(workspace: Workspace, name: str, report: Report, refresh: Callable[[], None]) -> Iterator[None]:
    """On a thread of its own, since one turn of the stream can hold a whole night."""
    ended, folder = threading.Event(), workspace.root / "streams"
    for draft in list(folder.glob(f"{name}.json.*.draft")):
        draft.unlink(missing_ok=True)  # a killed stream was writing it

    def write() -> None:
        # The stream's own work meets the same faults, and says what they are.
        with suppress(Exception):
            refresh()
        with suppress(Exception):
            report.seen, report.stopped = datetime.now(UTC), ended.is_set()
            storage.write_whole(folder / f"{name}.json", msgspec.json.encode(report))

    def keep_writing() -> None:
        write()
        while not ended.wait(_EVERY.total_seconds()):
            write()

    thread = threading.Thread(target=keep_writing, daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()
        write()
