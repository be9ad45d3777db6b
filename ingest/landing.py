"""A folder that files keep arriving in: which of them have changed, and how much of each is whole."""

import time
from codecs import BOM_UTF8
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
from xxhash import xxh3_128

from oncorisk.core import storage
from oncorisk.core.errors import InputError
from oncorisk.core.settings import Settings
from oncorisk.ingest import planning
from oncorisk.ingest.discovery import DataSource, Found, claim_tables, identify, walk
from oncorisk.ingest.fhir.layout import NOT_JSON, is_ndjson
from oncorisk.ingest.fhir.values import is_cut_short
from oncorisk.ingest.streams import BLOCK_BYTES, count_lines, open_content

_split_values = msgspec.json.Decoder(msgspec.Raw).decode_lines


class _Stamp(NamedTuple):
    """A copy can keep a file's size and modification time, but not its change time."""

    size: int
    inode: int | str
    changed: int

    @property
    def quiet_seconds(self) -> float:
        return time.time() - self.changed / 1e9


class _Lines(NamedTuple):
    """The whole lines at the start of a file."""

    size: int
    lines: int
    digest: bytes


class Landing:
    """Only saves work: the receipts decide what is new, so a restart may forget all of this."""

    def __init__(self, folder: Path, settings: Settings, *, exclude: Path) -> None:
        self._folder, self._settings, self._exclude = folder, settings, exclude
        self._present: dict[Path, _Stamp] = {}
        self._unfinished: set[Path] = set()
        self._manifests: set[Path] = set()
        self._others: set[Path] = set()  # tables, and whatever is not data
        self._tables_wait = False
        self._loaded: dict[Path, _Lines] = {}
        self._offered: dict[Path, _Lines] = {}

    @property
    def waiting(self) -> int:
        """Files that wait for their end, or to come to rest."""
        return len(self._unfinished | (self._others if self._tables_wait else set()))

    def arrivals(self) -> Found:
        """The FHIR that has come since the last call, as far as it is whole."""
        changed = self._changed()
        folders = {folder for path in changed for folder in path.parents}
        found = identify([*changed, *(m for m in self._manifests if m.parent in folders)], self._settings)
        self._manifests |= {manifest.path for manifest in found.manifests}
        self._others |= set(found.ignored)
        self._tables_wait |= bool(found.ignored)
        self._offered = {}
        problems = {path: why for path, why in found.problems.items() if not self._waits_for(path)}
        # The manifests are left out, since files that they list may still be on their way.
        return Found([whole for file in found.files for whole in self._whole_part(file)], problems=problems)

    def tables(self) -> Found:
        """All the tables, once they have come to rest after a change. One is read with the help of others."""
        rest = self._settings.stream.settle_seconds
        if not self._tables_wait or any(self._present[path].quiet_seconds < rest for path in self._others):
            return Found()
        self._tables_wait = False
        found = Found(ignored=sorted(self._others, key=str))
        claim_tables(found, self._settings)
        return found

    def decoding_tasks(self, files: Sequence[planning.Hashed], workers: int) -> list[list[planning.Piece]]:
        """As for a batch, but a file that has only grown is read from where it ended."""
        return [list(map(self._rest_of, task)) for task in planning.decoding_tasks(files, workers)]

    def stored(self, files: Sequence[DataSource]) -> None:
        self._loaded |= {file.path: self._offered[file.path] for file in files if file.path in self._offered}

    def _changed(self) -> list[Path]:
        before, self._present = self._present, dict(self._stamps())
        overdue = {path for path in self._unfinished if path in self._present and self._is_overdue(path)}
        changed = {path for path, stamp in self._present.items() if before.get(path) != stamp} | overdue
        gone = before.keys() - self._present.keys()
        for paths in (self._unfinished, self._manifests, self._others):
            paths -= changed | gone
        for path in gone:
            self._loaded.pop(path, None)
        return sorted(changed, key=str)

    def _stamps(self) -> Iterator[tuple[Path, _Stamp]]:
        # A listing of S3 gives every object's status at once, and an empty folder there does not exist.
        listed: dict[Any, Any] = dict(remote.objects()) if (remote := storage.on_s3(self._folder)) else {}
        for path in walk(self._folder, self._exclude) if listed or not remote else ():
            with suppress(FileNotFoundError):
                status = listed.get(path) or path.stat()
                yield path, _Stamp(status.st_size, status.st_ino, status.st_ctime_ns)

    def _is_overdue(self, path: Path) -> bool:
        return self._present[path].quiet_seconds >= self._settings.stream.patience_seconds

    def _waits_for(self, path: Path) -> bool:
        if not self._is_overdue(path):
            self._unfinished.add(path)
        return path in self._unfinished

    def _whole_part(self, file: DataSource) -> Iterator[DataSource]:
        try:
            if file.gzipped:
                self._read_through(file)
                yield file
                return
            end, tail = self._last_line(file)
        except InputError:
            end, tail = 0, b"{"
        if end:
            file = replace(file, ndjson=True)
        if _is_whole(tail) or not self._waits_for(file.path):
            yield file
        elif end:
            yield replace(file, size=end)

    def _read_through(self, file: DataSource) -> None:
        with open_content(file.path, self._settings.ingest) as content:
            while content.read(BLOCK_BYTES):
                pass

    def _last_line(self, file: DataSource) -> tuple[int, bytes]:
        """Where the whole lines end, and what follows. All of a JSON document counts as following."""
        limits, known = self._settings.ingest, self._loaded.pop(file.path, None)
        with open_content(file.path, limits) as content:
            if not file.ndjson:
                document = content.read(min(file.size, limits.max_record_bytes))
                if file.ndjson is False or not is_ndjson(document):
                    return 0, document
                content.seek(0)
            digest, size, lines, tail = xxh3_128(), 0, 0, bytearray()
            for stop in (min(known.size, file.size) if known else 0, file.size):
                while block := content.read(min(BLOCK_BYTES, stop - content.tell())):
                    if end := block.rfind(b"\n") + 1:
                        digest.update(tail + block[:end])
                        size, lines = content.tell() - len(block) + end, lines + count_lines(block)
                        tail = bytearray(block[end:])
                    elif len(tail) <= limits.max_record_bytes:
                        tail += block
                if known == (size, lines, digest.digest()):
                    self._loaded[file.path] = known
        self._offered[file.path] = _Lines(size, lines, digest.digest())
        return size, bytes(tail)

    def _rest_of(self, piece: planning.Piece) -> planning.Piece:
        known = self._loaded.get(piece.file.path)
        if not known or known.size <= piece.start:
            return piece
        return piece._replace(start=min(known.size, piece.end or known.size), newlines_before=known.lines)


def _is_whole(json: bytes) -> bool:
    try:
        _split_values(json.removeprefix(BOM_UTF8))
    except NOT_JSON as error:
        return not is_cut_short(error) and json.rstrip().endswith((b"}", b"]"))
    return True
