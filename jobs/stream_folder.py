"""A landing folder as a feed. Spark's file stream misses many changes, so it only wakes our own search."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import mkdtemp

from oncorisk.core.errors import InputError, UsageError
from oncorisk.ingest.discovery import Found
from oncorisk.ingest.landing import Landing
from oncorisk.jobs.ingest import load_found
from oncorisk.jobs.progress import say
from oncorisk.jobs.spreading import quietly_on_spark
from oncorisk.jobs.stream import Loading, tell_loaded

_BINARY_FILE = "path string, modificationTime timestamp, length long, content binary"


class FolderFeed:
    def __init__(self, loading: Loading, folder: Path) -> None:
        self._loading, self._folder = loading, folder.expanduser().resolve()
        if not self._folder.is_dir():
            raise UsageError(f"There is no folder at {folder}.")
        self._landing = Landing(self._folder, loading.workspace.settings, exclude=loading.workspace.root)
        self._obstacle = ""

    @contextmanager
    def started(self, wake: Callable[[], None]) -> Iterator[None]:
        not_a_pattern = re.sub(r"[\\*?\[\]{}]", r"\\\g<0>", str(self._folder))
        query = (
            self._loading.session()
            .readStream.schema(_BINARY_FILE)
            .load(not_a_pattern, "binaryFile", recursiveFileLookup=True)
            .select("path")
            .writeStream.foreachBatch(lambda _, __: wake())
            .option("checkpointLocation", mkdtemp(dir=self._loading.engines.scratch))
            .trigger(processingTime="1 second")
            .start()
        )
        say(f"Watching {self._folder}.")
        try:
            yield
        finally:
            query.stop()

    def attend(self) -> None:
        told, self._obstacle = self._obstacle, ""
        try:
            self._load(self._landing.arrivals())
            self._load(self._landing.tables())
        except InputError as error:  # a subfolder went while it was listed, or a table is ambiguous
            self._obstacle = str(error)
            if self._obstacle != told:
                say(f"Not loaded yet. {error}")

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
            tell_loaded(summary.total)
        if summary.problems:
            say(f"Not whole, and loaded as far as it could be read. {summary.describe_problems()}.")

    def _load_around(self, found: Found, error: InputError) -> None:
        """One refused file must not hold back those that came with it."""
        files, half = found.files, len(found.files) // 2
        if not half or files[0].table:
            say(f"Refused until it changes: {', '.join(file.name for file in files)}. {error}")
            return
        self._load(Found(files[:half], problems=found.problems))
        self._load(Found(files[half:]))
