"""Downloading one file, and carrying on from where an earlier try stopped."""

import os
from codecs import BOM_UTF8
from pathlib import Path

import httpx2

from oncorisk.core.errors import InputError
from oncorisk.core.settings.ingest import IngestSettings
from oncorisk.ingest.bulk.export import Listed
from oncorisk.ingest.bulk.refusals import UnreachableError
from oncorisk.ingest.bulk.server import Server
from oncorisk.ingest.bulk.wire import Call, NotNowError
from oncorisk.ingest.streams import BLOCK_BYTES, count_lines, open_content


class Download:
    """The bytes are kept as they were sent, gzipped or not, so that a range of them means the same later."""

    def __init__(
        self, server: Server, listed: Listed, path: Path, limits: IngestSettings, *, authorized: bool
    ) -> None:
        self._server, self._listed, self._path = server, listed, path
        self._limits, self._authorized = limits, authorized
        # Ingest does not look at names that end so.
        self._part, self._version = path.with_suffix(".part"), path.with_suffix(".tmp")
        self._doubted_size: int | None = None
        self._appended = False

    def run(self) -> None:
        """A try that adds to the file is no failure, so a big file gets through a bad line."""
        while not self._path.exists():
            self._server.wire.persist(self._try)

    def _try(self) -> None:
        have = self._resumable()
        try:
            self._receive(have)
        except NotNowError:
            if self._resumable() > have > 0 and self._appended:
                return
            raise
        size = self._part.stat().st_size
        # The same flaw twice is in the server's own file, and is for ingest to report.
        if size != self._doubted_size and not _looks_whole(self._part, self._listed.count, self._limits):
            self._doubted_size = size
            raise self._start_over("it is cut short, or is not NDJSON")
        self._part.replace(self._path)
        self._version.unlink()

    def _resumable(self) -> int:
        known = self._part.exists() and self._version.exists() and self._version.read_text()
        return self._part.stat().st_size if known else 0

    def _receive(self, have: int) -> None:
        headers = {"Accept": "application/fhir+ndjson"}
        if have:
            headers |= {"Range": f"bytes={have}-", "If-Range": self._version.read_text()}
        call = Call(f"download {self._path.name}", "GET", self._listed.url, headers)
        self._appended = False
        with self._server.open(call, authorized=self._authorized) as response:
            if have and response.status_code in (206, 416):
                if not _continues(response, have, headers["If-Range"]):
                    raise self._start_over("the server cannot send the rest of it")
                self._appended = True
            elif response.status_code == 200:
                self._part.unlink(missing_ok=True)
                self._version.write_text(_version_of(response))
            else:
                raise self._server.refusal(call, self._server.wire.read(call, response))
            self._append(response)
            total = response.headers.get("Content-Range", "").rpartition("/")[2]
        if total.isdecimal() and self._part.stat().st_size < int(total):
            raise self._not_now("only a part of it came")

    def _append(self, response: httpx2.Response) -> None:
        with self._part.open("ab") as file:
            for chunk in response.iter_raw():
                file.write(chunk)
                file.flush()
                self._server.wire.patience.check()
            os.fsync(file.fileno())

    def _start_over(self, why: str) -> NotNowError:
        self._part.unlink()
        return self._not_now(why)

    def _not_now(self, why: str) -> NotNowError:
        return NotNowError(UnreachableError(f"Could not download {self._path.name}: {why}."))


def _version_of(response: httpx2.Response) -> str:
    """What If-Range can name these very bytes by. A date does not tell a gzipped copy from a plain one."""
    tag = response.headers.get("ETag", "")
    if tag.startswith('"') and tag.isascii():
        return tag
    date = response.headers.get("Last-Modified", "")
    return date if date.isascii() and "Content-Encoding" not in response.headers else ""


def _continues(response: httpx2.Response, have: int, version: str) -> bool:
    """Some servers ignore If-Range. A 206 must repeat the ETag, but may leave out the date."""
    is_bare = not version.startswith('"') and not {"last-modified", "content-encoding"} & set(
        response.headers
    )
    follows = response.headers.get("Content-Range", "").startswith(f"bytes {have}-")
    return follows and (is_bare or _version_of(response) == version)


def _looks_whole(path: Path, lines: int | None, limits: IngestSettings) -> bool:
    """A server that states no length can stop early and seem to have finished."""
    first, last, found = b"", b"", 1
    try:
        with open_content(path, limits) as content:
            while block := content.read(BLOCK_BYTES):
                if b"\0" in block:  # what some file systems leave of an unsynced part after a power cut
                    return False
                first = first or block.removeprefix(BOM_UTF8).lstrip()[:1]
                last = block.rstrip()[-1:] or last
                found += count_lines(block)
                ends_a_line = block.endswith(b"\n")
    except InputError:
        return False
    if not first:
        return not lines
    return (first, last) == (b"{", b"}") and found - ends_a_line >= (lines or 0)
