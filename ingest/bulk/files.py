"""The folder that an export is downloaded into, laid out as ingest reads one."""

import re
from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from hashlib import blake2b
from pathlib import Path

import msgspec

from oncorisk.core import storage
from oncorisk.core.errors import InputError
from oncorisk.core.settings.ingest import IngestSettings
from oncorisk.ingest.bulk.download import Download
from oncorisk.ingest.bulk.export import Listed, Listing, await_listing
from oncorisk.ingest.bulk.refusals import Issue, RefusedError, issues_in
from oncorisk.ingest.bulk.server import Server
from oncorisk.ingest.fhir.elements import Element
from oncorisk.ingest.fhir.layout import NOT_JSON
from oncorisk.ingest.streams import open_content

_TYPE = re.compile(r"[A-Za-z]{1,40}")
_LAPSED = (400, 401, 403, 404, 410)  # each is how some object store refuses a link that has expired


class _Manifest(Element):
    """The server's, with our file names for its URLs, which can be as good as a password."""

    transaction_time: datetime
    output: list[Listed]
    deleted: list[Listed]
    missing: int  # files that the server lists and does not have


class _Identified(Element):
    resource_type: str = ""
    id: str = ""


@dataclass(frozen=True)
class Files:
    folder: Path
    limits: IngestSettings

    @property
    def records(self) -> Path:
        return self.folder / "records"

    @property
    def _manifest(self) -> Path:
        return self.records / "manifest.json"

    @property
    def manifest(self) -> _Manifest:
        return msgspec.json.decode(self._manifest.read_bytes(), type=_Manifest)

    def fetch(self, server: Server, status_url: str) -> None:
        """Wait for the export and download what is not yet here. The manifest marks the end."""
        if self._manifest.exists():
            return None
        for folder in (self.folder, self.records, self.folder / "messages"):
            folder.mkdir(mode=0o700, exist_ok=True)
        lapsed: set[int] = set()
        while True:
            listing = await_listing(server, status_url)
            if self._download_all(server, listing, lapsed):
                return self._finish(listing)

    def issues(self) -> Iterator[Issue]:
        for line in self._lines(sorted(self.folder.glob("messages/*.ndjson"))):
            # What cannot be read may have been an error.
            yield from issues_in(line) or [Issue()]

    def patient_ids(self) -> set[str]:
        listed = (each for each in self.manifest.output if each.type in ("Patient", None))
        ids = set()
        for line in self._lines([self.records / each.url for each in listed]):
            try:
                found = msgspec.json.decode(line, type=_Identified)
            except NOT_JSON:
                continue  # she will be taken for a new member once her line can be read
            if found.resource_type == "Patient" and found.id:
                ids.add(found.id)
        return ids

    def remove(self) -> None:
        self._manifest.unlink(missing_ok=True)
        storage.remove(self.folder)

    def _download_all(self, server: Server, listing: Listing, lapsed: set[int]) -> bool:
        """False when a link has lapsed for the first time: a new copy of the manifest may renew it."""
        places = self._places(listing)
        for number, (path, (_, listed)) in enumerate(places.items(), 1):
            if path.exists():
                continue
            try:
                Download(server, listed, path, self.limits, authorized=listing.requires_token).run()
            except RefusedError as refusal:
                if refusal.status in _LAPSED and number not in lapsed:
                    lapsed.add(number)
                    return False
                if refusal.status not in (404, 410):
                    raise
                # If one has expired so have the others, and need no manifest each.
                lapsed.update(range(number, len(places) + 1))
            else:
                server.say(
                    f"Downloaded file {number:,} of {len(places):,} ({path.stat().st_size / 1e6:,.1f} MB)."
                )
        return True

    def _places(self, listing: Listing) -> dict[Path, tuple[str, Listed]]:
        """Names that no server chooses, and that stay the same when only a link's signature is renewed."""
        entries = [(section, listed) for section, files in listing.files.items() for listed in files]
        unsigned = Counter(listed.url.partition("?")[0] for _, listed in entries)
        places = {}
        for section, listed in entries:
            short = listed.url.partition("?")[0]
            identity = f"{listing.time} {short if unsigned[short] == 1 else listed.url}"
            kind = listed.type if section == "output" and _TYPE.fullmatch(listed.type or "") else section
            name = f"{kind}.{blake2b(identity.encode(), digest_size=8).hexdigest()}.ndjson"
            places[self.folder / ("messages" if section == "error" else "records") / name] = section, listed
        return places

    def _finish(self, listing: Listing) -> None:
        places = self._places(listing)
        for stray in set(self.folder.glob("*/*")) - set(places):
            stray.unlink()
        manifest = _Manifest(listing.time, [], [], missing=sum(not path.exists() for path in places))
        for path, (section, listed) in places.items():
            if section != "error" and path.exists():
                # Ingest takes an empty file for damage, unless it is listed as empty.
                count = listed.count if listed.count or any(self._lines([path])) else 0
                getattr(manifest, section).append(Listed(path.name, listed.type, count))
        storage.write_whole(self._manifest, msgspec.json.encode(manifest))

    def _lines(self, paths: list[Path]) -> Iterator[bytes]:
        """A line over the limit comes in pieces that cannot be read, and damaged gzip ends in one."""
        for path in paths:
            try:
                with open_content(path, self.limits) as content:
                    while line := content.readline(self.limits.max_record_bytes):
                        if line := line.removeprefix(BOM_UTF8).strip():
                            yield line
            except InputError:
                yield b"?"
