"""The streaming job: load what has arrived, compact, rescore, and wait."""

import signal
import time
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from hashlib import sha256
from typing import Protocol

from pyspark.sql import SparkSession

from oncorisk.core.errors import InputError, WorkspaceBusyError
from oncorisk.ingest.receipts import Counts
from oncorisk.jobs import retention
from oncorisk.jobs.engines import Engines
from oncorisk.jobs.progress import say, warn
from oncorisk.jobs.rescoring import catch_up
from oncorisk.jobs.score import Options
from oncorisk.jobs.stream_report import Report, reporting
from oncorisk.jobs.stream_signals import Signals
from oncorisk.warehouse.compaction import compact
from oncorisk.warehouse.locks import between_runs
from oncorisk.warehouse.records import Records
from oncorisk.warehouse.sql import Warehouse
from oncorisk.warehouse.workspace import Workspace

_CHECKPOINTS = "org.apache.spark.sql.execution.streaming.checkpointing.FileSystemBasedCheckpointFileManager"
_TIDY_SECONDS = 3600


@dataclass(frozen=True)
class Loading:
    """What a feed loads into, and how."""

    workspace: Workspace
    engines: Engines
    source: str
    strict: bool = False
    accept: bool = False

    def key(self, feed: str) -> str:
        return sha256(f"{self.source} {feed}".encode()).hexdigest()[:16]

    def session(self) -> SparkSession:
        options = {
            "spark.sql.warehouse.dir": f"file:{self.engines.private}/sql",
            # The default manager starts a process for each file that it renames.
            "spark.sql.streaming.checkpointFileManagerClass": _CHECKPOINTS,
            "spark.sql.streaming.minBatchesToRetain": "2",
            "spark.sql.sources.parallelPartitionDiscovery.threshold": str(2**31 - 1),
        }
        return SparkSession(self.engines.spark, options=options)


class Feed(Protocol):
    key: str
    report: Report

    def started(self, wake: Callable[[], None]) -> AbstractContextManager[None]:
        """Run the streaming query, which calls `wake` after each batch."""

    def attend(self) -> None:
        """Do the feed's share of one turn of the loop."""

    def measure(self) -> None:
        """Bring the report's lag up to date, on any thread."""

    def tidy(self) -> None:
        """Let go of what has piled up."""


def stream(
    workspace: Workspace, engines: Engines, feed: Feed, signals: Signals, scoring: Options | None
) -> None:
    if scoring:
        scoring.scorers(workspace)  # refuses unusable models now, and not at the first batch
    rescoring = scoring and Rescoring(workspace, engines, scoring)
    tidied = time.monotonic()
    with feed.started(signals.wake), reporting(workspace, feed.key, feed.report, feed.measure):
        signal.signal(signal.SIGINT, signals.stop)  # Spark took it when it started
        while not signals.stopping:
            feed.attend()
            compact(workspace)
            if rescoring and not signals.stopping:
                rescoring.attend()
                feed.report.scoring_refused = rescoring.refusal or None
            if time.monotonic() - tidied > _TIDY_SECONDS and not signals.stopping:
                tidied = time.monotonic()
                _tidy(workspace, feed)
            signals.wait(workspace.settings.stream.rescan_seconds)
    say("Stopped.")


def _tidy(workspace: Workspace, feed: Feed) -> None:
    feed.tidy()
    current = Workspace.open(workspace.root)  # the retention settings may have been lengthened
    with suppress(WorkspaceBusyError), between_runs(current), Warehouse.open(current) as warehouse:
        retention.apply(current, warehouse)


@dataclass
class Rescoring:
    workspace: Workspace
    engines: Engines
    options: Options
    refusal: str = ""
    _tried: int | None = None  # the records version

    def attend(self) -> None:
        """During a run this does nothing, and the records wait for a later turn."""
        with suppress(WorkspaceBusyError), between_runs(self.workspace):
            version = Records(self.workspace).version
            if version == self._tried:
                return
            self._tried, told, self.refusal = version, self.refusal, ""
            try:
                # Opened afresh, or else it would undo the settings that a later night ran with.
                catch_up(Workspace.open(self.workspace.root), self.engines, self.options)
            except InputError as error:
                self.refusal = str(error)
                if self.refusal != told:
                    warn(f"Not scored, though loading goes on. {error}")


def tell_loaded(total: Counts) -> None:
    counts = ", ".join(f"{getattr(total, name):,} {name}" for name in Counts.__struct_fields__)
    say(f"Loaded: {counts}.")
