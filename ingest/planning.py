"""Cutting files into tasks of about equal work: first to hash them, then to decode the new ones."""

from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate
from math import ceil
from typing import NamedTuple, TypeVar

from xxhash import xxh3_128

from oncorisk.core import storage
from oncorisk.core.errors import InputError
from oncorisk.ingest.discovery import DataSource
from oncorisk.ingest.formats import WHOLE, Share
from oncorisk.ingest.streams import BLOCK_BYTES, count_lines

T = TypeVar("T")
# Part of every file's fingerprint: changing it would load each big file once more.
RANGE_BYTES = 8 << 20
_TASK_BYTES = 256 << 20  # a Spark task costs about as much to start as 15 MB costs to decode
_LEAST_TASK_BYTES = 4 << 20
_FILE_BYTES = 16 << 10  # what opening a file costs, in bytes decoded
_PACKED_RATIO = 12  # gzipped FHIR, and tables against FHIR, in work per byte
_MOST_SHARES = 8  # each share reads the whole file, which takes about a tenth as long as decoding it


class Range(NamedTuple):
    file: DataSource
    start: int


class Survey(NamedTuple):
    digest: bytes
    newlines: int


class Hashed(NamedTuple):
    file: DataSource
    digest: str
    newlines: list[int]  # in each range


class Piece(NamedTuple):
    """The lines that start in a range of a plain NDJSON file, or else a share of a whole file."""

    file: DataSource
    work: int
    start: int = 0
    end: int | None = None
    newlines_before: int = 0
    share: Share = WHOLE


def survey_tasks(files: Sequence[DataSource], workers: int) -> list[list[Range]]:
    ranges = [Range(file, start) for file in files for start in _starts(file)]
    # Hashing is some thirty times quicker than decoding.
    return _pack(
        ranges, lambda each: (min(each.file.size - each.start, RANGE_BYTES) + _FILE_BYTES) // 30, workers
    )


def survey(ranges: Sequence[Range]) -> list[Survey]:
    """Hash each range, and count its lines so that the ranges after it know their line numbers."""
    surveys = []
    for file, start in ranges:
        digest, newlines = xxh3_128(), 0
        try:
            with storage.reading(file.path) as content:
                content.seek(start)
                end = min(start + RANGE_BYTES, file.size)
                for at in range(start, end, BLOCK_BYTES):
                    block = content.read(min(BLOCK_BYTES, end - at))
                    digest.update(block)
                    newlines += count_lines(block) if _splits(file) else 0
        except OSError as error:
            raise InputError(f"Cannot read {file.name}: {error.strerror}.") from None
        surveys.append(Survey(digest.digest(), newlines))
    return surveys


def hashed(files: Sequence[DataSource], results: Iterable[list[Survey]]) -> list[Hashed]:
    surveys = (each for task in results for each in task)
    return [_hashed(file, [next(surveys) for _ in _starts(file)]) for file in files]


def _hashed(file: DataSource, surveys: list[Survey]) -> Hashed:
    # The same bytes in a later export are news: a record may have changed, and changed back.
    context = file.table.context if file.table else file.manifest.time if file.manifest else ""
    digest = xxh3_128(b"".join(each.digest for each in surveys) + context.encode()).hexdigest()
    return Hashed(file, digest, [each.newlines for each in surveys])


def decoding_tasks(files: Sequence[Hashed], workers: int) -> list[list[Piece]]:
    fair_share = max(sum(_work(each.file) for each in files) // workers, _LEAST_TASK_BYTES)
    pieces = []
    for file, _, newlines_by_range in files:
        if _splits(file):
            before = accumulate(newlines_by_range, initial=0)
            for start, newlines in zip(_starts(file), before, strict=False):
                end = min(start + RANGE_BYTES, file.size)
                pieces.append(Piece(file, end - start, start, end, newlines))
        else:
            wanted = ceil(_work(file) / fair_share - 0.25) if file.ndjson or file.table else 1
            shares = max(1, min(wanted, workers, _MOST_SHARES))
            pieces += [
                Piece(file, _work(file) // shares, share=Share(first, shares)) for first in range(shares)
            ]
    return _pack(pieces, lambda piece: piece.work, workers)


def _starts(file: DataSource) -> range:
    return range(0, file.size, RANGE_BYTES)


def _splits(file: DataSource) -> bool:
    return bool(file.ndjson) and not file.gzipped and file.size > RANGE_BYTES


def _work(file: DataSource) -> int:
    return file.size * (_PACKED_RATIO if file.gzipped or file.table else 1) + _FILE_BYTES


def _pack(items: Sequence[T], work: Callable[[T], int], workers: int) -> list[list[T]]:
    """Runs of neighbouring items, as many for each worker, so that all of them finish together."""
    sizes = list(map(work, items))
    total = sum(sizes)
    count = min(workers * ceil(total / (workers * _TASK_BYTES)), ceil(total / _LEAST_TASK_BYTES))
    tasks: list[list[T]] = [[] for _ in range(count)]
    for item, size, through in zip(items, sizes, accumulate(sizes), strict=True):
        tasks[min(int((through - size / 2) / total * count), count - 1)].append(item)
    return [task for task in tasks if task]
