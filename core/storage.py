"""Files on a disk or on S3, alike. S3 has no rename, so a file is the largest thing that appears whole."""

import io
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from functools import partial
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import TYPE_CHECKING, Any, BinaryIO, TypeVar, cast

from oncorisk.core.errors import UsageError
from oncorisk.core.scratch import local_scratch

if TYPE_CHECKING:
    import pyarrow as pa
    import pyarrow.dataset as ds

    from oncorisk.core.s3 import S3Path

T = TypeVar("T")
# A `Path` made from the command line has lost the second slash.
_S3 = re.compile(r"s3a?:/+([^/]*)/*(.*?)/*", re.IGNORECASE)
_OTHER_STORE = re.compile(r"(gs|gcs|az|abfss?|wasbs?|hdfs|https?):/", re.IGNORECASE)
_READ_BYTES, _SPOOL_BYTES = 4 << 20, 64 << 20


def locate(given: str | Path) -> Path:
    """An absolute local path, or an `S3Path`, which stands in for one wherever this module is used."""
    if not isinstance(given, str | Path):
        return given
    if found := _OTHER_STORE.match(str(given)):
        raise UsageError(f"{found[1]}:// cannot be used. Name a local path, or s3://bucket/prefix.")
    if not (found := _S3.fullmatch(str(given))):
        return Path(given).expanduser().resolve()
    from oncorisk.core.s3 import Access, S3Path

    return cast(Path, S3Path(found[1], found[2], Access.configured()))


def on_s3(path: Path) -> "S3Path | None":
    return None if isinstance(path, Path) else path


def is_remote(path: Path) -> bool:
    return not isinstance(path, Path)


def delta_options(path: Path) -> dict[str, str] | None:
    return remote.access.delta_options if (remote := on_s3(path)) else None


def explained(path: Path) -> AbstractContextManager[None]:
    """Around a library's own use of this path, so that a failure of the store is told as one."""
    return remote.explained() if (remote := on_s3(path)) else nullcontext()


@contextmanager
def for_arrow(path: Path) -> Iterator[Any]:
    """What Arrow's readers take for this file."""
    if remote := on_s3(path):
        with remote.explained(), remote.access.arrow.open_input_file(remote.in_arrow) as file:
            yield file
    else:
        yield path


@contextmanager
def reading(path: Path) -> Iterator[io.BufferedReader]:
    with (
        for_arrow(path) as source,
        io.BufferedReader(source, _READ_BYTES) if is_remote(path) else path.open("rb") as file,
    ):
        yield file


@contextmanager
def writing(path: Path, *, durable: bool = False) -> Iterator[BinaryIO]:
    """A reader or a crash finds the old file or the new, and other hard links keep the old."""
    if remote := on_s3(path):
        with SpooledTemporaryFile(_SPOOL_BYTES) as spool:
            yield cast(BinaryIO, spool)
            spool.seek(0)
            remote.upload(spool)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f"{path.name}.{secrets.token_hex(4)}.draft")
    try:
        with draft.open("xb") as file:
            yield file
        if durable:
            _sync(draft)
        draft.replace(path)
        if durable:
            _sync(path.parent)
    finally:
        draft.unlink(missing_ok=True)


def write_whole(path: Path, content: str | bytes) -> None:
    with writing(path, durable=True) as file:
        file.write(content.encode() if isinstance(content, str) else content)


def make_durable(*paths: Path) -> None:
    """Have these files, or folders with all that they hold, and their names survive a power cut."""
    for path in paths:
        if not is_remote(path):
            for each in (*path.rglob("*"), path, path.parent):
                _sync(each)


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def read_parquet(
    path: Path,
    columns: Sequence[str] | None = None,
    *,
    use_threads: bool = True,
    dictionaries: Sequence[str] = (),
) -> "pa.Table":
    import pyarrow.parquet as pq

    with for_arrow(path) as source, pq.ParquetFile(source, read_dictionary=list(dictionaries)) as file:
        return file.read(columns, use_threads=use_threads)


def write_parquet(path: Path, table: "pa.Table", *, durable: bool = False) -> None:
    """With no statistics, which would copy ids and text into the footer."""
    import pyarrow.parquet as pq

    with writing(path, durable=durable) as file:
        pq.write_table(table, file, compression="lz4", write_statistics=False)


def dataset(folder: Path) -> "ds.Dataset":
    import pyarrow.dataset as ds

    files = sorted(folder.glob("*.parquet"))
    if remote := on_s3(folder):
        return ds.dataset([(remote / file.name).in_arrow for file in files], filesystem=remote.access.arrow)
    return ds.dataset(files)


def files_under(folder: Path) -> dict[Path, int]:
    """Every file at any depth, and its size."""
    if remote := on_s3(folder):
        return {cast(Path, path): status.st_size for path, status in remote.objects()}
    files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in names)
    return {file: file.stat().st_size for file in sorted(files)}


def remove(path: Path) -> None:
    """A file or a whole folder, if it is there."""
    if remote := on_s3(path):
        remote.remove()
    elif path.is_dir():
        shutil.rmtree(path)
    else:
        path.unlink(missing_ok=True)


def copy_file(source: Path, target: Path, *, link: bool = False) -> None:
    """`link` shares the bytes where the disk can, which is safe for files that only `writing` replaces."""
    origin, remote = on_s3(source), on_s3(target)
    if origin and remote:
        return remote.copy_from(origin)
    if link and not (origin or remote):
        with suppress(OSError):
            target.parent.mkdir(parents=True, exist_ok=True)
            return target.hardlink_to(source)
    with reading(source) as content:
        if remote:
            return remote.upload(content)
        with writing(target) as file:
            return shutil.copyfileobj(content, file)


def copy_files(targets: dict[Path, Path], *, link: bool = False) -> None:
    copy = partial(copy_file, link=link)
    if not any(map(is_remote, (*targets, *targets.values()))):
        list(map(copy, targets, targets.values()))
        return
    from oncorisk.core.s3 import CONNECTIONS

    with ThreadPoolExecutor(CONNECTIONS) as threads:
        list(threads.map(copy, targets, targets.values()))


def copy_tree(source: Path, target: Path, *, link: bool = False, last: str = "") -> None:
    """The file named `last` arrives after the others, and so can say that the copy is whole."""
    targets = {file: target / file.relative_to(source).as_posix() for file in files_under(source)}
    marker = targets.pop(source / last, None)
    copy_files(targets, link=link)
    if marker:
        target.mkdir(parents=True, exist_ok=True)
        make_durable(target)
        write_whole(marker, (source / last).read_bytes())


def loaded(folder: Path, load: Callable[[Path], T]) -> T:
    """`load`, for a library that reads only local folders. A copy lasts no longer than the call."""
    if not is_remote(folder):
        return load(folder)
    with local_scratch() as copy:
        copy_tree(folder, copy)
        return load(copy)


@contextmanager
def filling(folder: Path) -> Iterator[Path]:
    """A local folder to write in, whose files end up in `folder`."""
    if not is_remote(folder):
        folder.mkdir(parents=True, exist_ok=True)
        yield folder
        return
    with local_scratch() as local:
        yield local
        copy_tree(local, folder)
