"""A landing folder as a feed. Spark's file stream misses many changes, so it only wakes our own search."""

import re
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from oncorisk.core import storage
from oncorisk.core.errors import InputError, UsageError
from oncorisk.ingest.discovery import Found
from oncorisk.ingest.landing import Landing
from oncorisk.jobs.ingest import load_found
from oncorisk.jobs.progress import say, warn
from oncorisk.jobs.spreading import quietly_on_spark
from oncorisk.jobs.stream import Loading, tell_loaded
from oncorisk.jobs.stream_report import Report

_BINARY_FILE = "path string, modificationTime timestamp, length long, content binary"


class FolderFeed:
    def __init__(self, loading: Loading, folder: Path) -> None:
        self._loading, self._folder = loading, storage.locate(folder)
        if not (
            self._folder.is_dir() or storage.is_remote(self._folder)
        ):  # on S3, an empty one does not exist
            raise UsageError(f"There is no folder at {self._folder}.")
        self._landing = Landing(self._folder, loading.workspace.settings, exclude=loading.workspace.root)
        self.key, self.report = loading.key(str(self._folder)), Report(str(self._folder))
        self._obstacle, self._in_hand = "", 0
        self._watcher = ExitStack()

    @contextmanager
    def started(self, wake: Callable[[], None]) -> Iterator[None]:
        self._wake = wake
        with self._watcher:
            self._watch()
            say(f"Watching {self._folder}.")
            yield

    def tidy(self) -> None:
        """Spark's log of the files that it has seen only grows, and it rewrites all of it as it goes."""
        self._watcher.close()
        self._watch()

    def measure(self) -> None:
        self.report.behind = self._in_hand + self._landing.waiting

    def _watch(self) -> None:
        if storage.is_remote(self._folder):
            return  # Spark would need a JAR for S3, and would only list it as our own search does
        checkpoint = self._watcher.enter_context(TemporaryDirectory(dir=self._loading.engines.private))
        not_a_pattern = re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", str(self._folder))
        query = (
            self._loading.session()
            .readStream.schema(_BINARY_FILE)
            .load(f"file:{not_a_pattern}", "binaryFile", recursiveFileLookup=True)
            .select("path")
            .writeStream.foreachBatch(lambda _, __: self._wake())
            .option("checkpointLocation", f"file:{checkpoint}")
            .trigger(processingTime="1 second")
            .start()
        )
        self._watcher.callback(query.stop)

    def attend(self) -> None:
        told, self._obstacle = self._obstacle, ""
        began = datetime.now(UTC)
        try:
            for search in (self._landing.arrivals, self._landing.tables):
                found = search()
                self._in_hand = len(found.files)
                self._load(found)
            self._in_hand, self.report.caught_up = 0, began
        except InputError as error:  # a subfolder went while it was listed, or a table is ambiguous
            self._obstacle = str(error)
            if self._obstacle != told:
                warn(f"Not loaded yet. {error}")

    def _load(self, found: Found) -> None:
        if not (found.files or found.problems):
            return
        loading = self._loading
        try:
            summary = load_found(
                loading.workspace,
                found,
                source=loading.source,
                strict=loading.strict,
                accept=loading.accept,
                spread=quietly_on_spark(loading.engines),
                workers=loading.engines.cores,
                streamed=True,
                plan=self._landing.decoding_tasks,
            )
        except InputError as error:
            self._load_around(found, error)
            return
        self._landing.stored(found.files)
        if summary.loaded:
            self.report.last_batch = datetime.now(UTC)
            tell_loaded(summary.total)
        if summary.problems:
            warn(f"Not whole, and loaded as far as it could be read. {summary.describe_problems()}.")

    def _load_around(self, found: Found, error: InputError) -> None:
        """One refused file must not hold back those that came with it."""
        files, half = found.files, len(found.files) // 2
        if not half or files[0].table:
            warn(f"Refused until it changes: {', '.join(file.name for file in files)}. {error}")
            return
        self._load(Found(files[:half], problems=found.problems))
        self._load(Found(files[half:]))
