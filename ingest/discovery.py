"""Finding the files under some paths, and telling what each is by its content."""

import os
from codecs import BOM_UTF8, BOM_UTF16_BE, BOM_UTF16_LE
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from oncorisk.core import storage
from oncorisk.core.errors import InputError, UsageError
from oncorisk.core.settings import Settings
from oncorisk.core.settings.ingest import IngestSettings
from oncorisk.ingest import flat, meds, omop
from oncorisk.ingest.fhir.layout import LINES_TRIED, holds_resources, is_ndjson, starts_as_json
from oncorisk.ingest.fhir.manifests import Manifest, manifest_of
from oncorisk.ingest.formats import Input
from oncorisk.ingest.streams import is_gzip, open_content

# Each claims its files from those that are left, in this order.
FORMATS: tuple[Callable[[Sequence[Path], Settings], list[Input]], ...] = (omop.find, meds.find, flat.find)

_SHORT_HEAD, LONG_HEAD = 4 << 10, 16 << 20
_SMALL_FILE, _SMALL_GZIP = 8 << 20, 256 << 10
_JSON_SUFFIXES = (".ndjson", ".jsonl", ".json")
_DATA_SUFFIXES = (*_JSON_SUFFIXES, ".csv", ".tsv", ".parquet", ".xlsx")
_UNFINISHED = (".tmp", ".part", ".partial", ".filepart", ".crdownload")
_SKIPPED_FOLDERS = frozenset({"__MACOSX", "oncorisk-truth"})
_OFTEN_EMPTY = frozenset({"log", "error", "errors", "outcome", "operationoutcome", "deleted"})


@dataclass(frozen=True)
class DataSource:
    """A file of records."""

    path: Path
    size: int
    gzipped: bool = False
    ndjson: bool | None = None  # None for a small file, which the worker reads whole and looks at itself
    manifest: Manifest | None = None
    table: Input | None = None  # None for FHIR
    name: str = ""  # in the records. It stays the same when a worker reads a copy.

    def __post_init__(self) -> None:
        object.__setattr__(self, "name", self.name or printable(self.path))


@dataclass
class Found:
    files: list[DataSource] = field(default_factory=list)
    manifests: list[Manifest] = field(default_factory=list)
    problems: dict[Path, str] = field(default_factory=dict)  # named like data, but with none to read
    ignored: list[Path] = field(default_factory=list)


def printable(path: Path) -> str:
    return os.fsencode(str(path)).decode(errors="backslashreplace")


def discover(paths: Sequence[Path], settings: Settings, *, exclude: Path | None = None) -> Found:
    found = identify(sorted({file for given in paths for file in walk(given, exclude)}, key=str), settings)
    claim_tables(found, settings)
    if not (found.files or found.problems or found.manifests):
        raise InputError(
            f"No records were found in {', '.join(map(printable, paths))}. oncorisk reads FHIR JSON, "
            "OMOP, MEDS and flat tables, plain or gzipped; unpack archives first."
        )
    return found


def identify(files: Sequence[Path], settings: Settings) -> Found:
    """Pick out the FHIR and its manifests. Tables are left among the ignored."""
    found = Found()
    for path in files:
        try:
            _identify(path, found, settings.ingest)
        except InputError as error:
            found.problems[path] = str(error)
    by_folder: dict[Path, list[Manifest]] = defaultdict(list)
    for manifest in found.manifests:
        by_folder[manifest.path.parent].append(manifest)
    if by_folder:
        found.files = [replace(file, manifest=manifest_of(file.path, by_folder)) for file in found.files]
    for path in list(found.problems):
        listing = manifest_of(path, by_folder)
        if listing and path.name.removesuffix(".gz") in listing.may_be_empty:
            del found.problems[path]
    return found


def claim_tables(found: Found, settings: Settings) -> None:
    for find in FORMATS:
        claimed = {table.path: table for table in find(found.ignored, settings)} if found.ignored else {}
        found.files += [DataSource(path, path.stat().st_size, table=table) for path, table in claimed.items()]
        found.ignored = [path for path in found.ignored if path not in claimed]


def walk(given: Path, exclude: Path | None) -> Iterator[Path]:
    root = storage.locate(given)
    if root.is_file():
        yield root
        return
    if not root.is_dir():
        raise UsageError(f"There is no file or folder at {root if storage.is_remote(root) else given}.")
    yield from (_objects if storage.is_remote(root) else _files)(root, exclude)


def _objects(root: Path, exclude: Path | None) -> Iterator[Path]:
    for file in storage.files_under(root):
        *folders, name = file.relative_to(root).parts
        excluded = exclude in file.parents[: len(folders)]
        if not excluded and all(map(_is_searched, folders)) and _is_offered(name):
            yield file


def _files(root: Path, exclude: Path | None) -> Iterator[Path]:
    seen = {exclude}
    for folder, folders, names in os.walk(root, onerror=_refuse, followlinks=True):
        here = Path(folder).resolve()
        if (here in seen and here != root) or (here == root and folder != str(root)):
            folders.clear()
            continue
        seen.add(here)
        folders[:] = filter(_is_searched, folders)
        files = (Path(folder, name) for name in names if _is_offered(name))
        # A dangling link is kept, to be reported. A pipe would block.
        yield from (file for file in files if file.is_file() or not file.exists())


def _is_searched(folder: str) -> bool:
    return not folder.startswith(".") and folder not in _SKIPPED_FOLDERS


def _is_offered(file: str) -> bool:
    return not file.startswith((".", "~$")) and not file.endswith(_UNFINISHED)


def _refuse(error: OSError) -> None:
    raise InputError(f"Cannot list {error.filename}: {error.strerror}.")


def _identify(path: Path, found: Found, limits: IngestSettings) -> None:
    name = path.name.lower().removesuffix(".gz")
    with open_content(path, limits) as content:
        size, gzipped, head = path.stat().st_size, is_gzip(content), content.read(_SHORT_HEAD)
        small = size <= (_SMALL_GZIP if gzipped else _SMALL_FILE)
        is_fhir = holds_resources(head)
        settled = is_fhir and (small or head.count(b"\n") > LINES_TRIED or is_ndjson(head))
        if not settled and (is_fhir or starts_as_json(head) or name.endswith(_JSON_SUFFIXES)):
            head += content.read(LONG_HEAD - len(head))
            is_fhir = holds_resources(head) or (is_one_long_line(head) and starts_as_json(head))
    if is_fhir:
        found.files.append(DataSource(path, size, gzipped, None if small else reads_as_lines(head)))
    elif b'"transactionTime"' in head and (manifest := Manifest.parse(path, head)):
        found.manifests.append(manifest)
    elif problem := _why_unreadable(path, name, head):
        found.problems[path] = problem
    else:
        found.ignored.append(path)


def is_one_long_line(head: bytes) -> bool:
    return len(head) >= LONG_HEAD and b"\n" not in head


def reads_as_lines(head: bytes) -> bool:
    """A first line whose end is out of sight may have others after it."""
    return is_ndjson(head) or is_one_long_line(head)


def _why_unreadable(path: Path, name: str, head: bytes) -> str | None:
    if not _OFTEN_EMPTY.isdisjoint({name.partition(".")[0], path.parent.name.lower()}):
        return None
    if not head.removeprefix(BOM_UTF8).strip():
        return "it is empty" if name.endswith(_DATA_SUFFIXES) else None
    if not name.endswith(_JSON_SUFFIXES):
        return None
    if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return "it is UTF-16, and FHIR JSON must be UTF-8"
    if is_ndjson(head) or (
        name.endswith(".json") and starts_as_json(head) and head.rstrip().endswith((b"}", b"]"))
    ):
        return None
    return "it is not FHIR JSON, or is cut short"
