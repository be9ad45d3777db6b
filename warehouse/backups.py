"""A backup folder: the workspace's files, the SQL tables as Parquet, and last a list of checksums."""

import hashlib
from datetime import datetime
from pathlib import Path, PurePosixPath

import msgspec

from oncorisk.core import storage
from oncorisk.core.errors import InputError, UsageError
from oncorisk.warehouse.workspace import require_format

FORMAT_VERSION = 1
FILES, SQL = "workspace", "warehouse"
_MANIFEST, _CHECKSUMS = "backup.json", "SHA256SUMS"


class Manifest(msgspec.Struct):
    format_version: int
    taken: datetime
    oncorisk: str
    workspace_format: int
    sql_format: int
    last_ids: dict[str, int]
    files: int  # beside this one, so that a list of checksums that is cut short shows


class _Versioned(msgspec.Struct):
    format_version: int


def seal(folder: Path, manifest: Manifest) -> None:
    storage.write_whole(folder / _MANIFEST, msgspec.json.encode(manifest))
    files = [*contents(folder), folder / _MANIFEST]
    lines = [f"{_checksum(file)}  {file.relative_to(folder).as_posix()}\n" for file in files]
    storage.make_durable(folder)
    storage.write_whole(folder / _CHECKSUMS, "".join(lines))


def contents(folder: Path) -> list[Path]:
    return [*storage.files_under(folder / FILES), *storage.files_under(folder / SQL)]


def verify(folder: Path) -> tuple[Manifest, list[str]]:
    """The manifest and the names of the workspace's files, once every file is known to be as written."""
    if not folder.is_dir():
        raise UsageError(f"There is no folder at {folder}.")
    if not (folder / _CHECKSUMS).is_file():
        raise InputError(f"{folder} has no {_CHECKSUMS}, so it is not a backup, or one that never finished.")
    lines = (folder / _CHECKSUMS).read_text(encoding="utf-8", errors="replace").splitlines()
    listed = {name: checksum for checksum, _, name in (line.partition("  ") for line in lines)}
    present = {file.relative_to(folder).as_posix(): file for file in storage.files_under(folder)}
    for name in (_MANIFEST, *listed):
        if name not in present or _checksum(present[name]) != listed.get(name):
            raise InputError(
                f"The backup is damaged: {name} is {'changed' if name in present else 'missing'}."
            )
    text = (folder / _MANIFEST).read_bytes()
    require_format("The backup", msgspec.json.decode(text, type=_Versioned).format_version, FORMAT_VERSION)
    manifest = msgspec.json.decode(text, type=Manifest)
    if len(listed) != manifest.files + 1:
        raise InputError(f"The backup is damaged: {_CHECKSUMS} does not list all its files.")
    paths = map(PurePosixPath, listed)
    return manifest, [str(path.relative_to(FILES)) for path in paths if path.is_relative_to(FILES)]


def _checksum(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, "sha256").hexdigest()


def clear(folder: Path) -> None:
    for name in (_CHECKSUMS, _MANIFEST, FILES, SQL):
        storage.remove(folder / name)
