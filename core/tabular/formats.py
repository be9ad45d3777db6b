"""Each file format as a head to find the layout in, and a stream of text cells with their line numbers."""

import gzip
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
from python_calamine import CalamineWorkbook

from oncorisk.core import storage
from oncorisk.core.tabular import layout as layouts
from oncorisk.core.tabular.cells import EITHER_WAY, decimal_mark
from oncorisk.core.tabular.layout import HEAD_ROWS, Layout, Row, find_layout

_BLOCK_BYTES = 2 << 20  # Arrow reads up to 32 blocks ahead, and no row may be longer than one
_BATCH_ROWS = 32_768


class Ragged(NamedTuple):
    """A row that was left out because its cells cannot be matched to the header."""

    line: int
    reason: str  # never the row's content


class Chunk(NamedTuple):
    columns: list[pa.Array]
    lines: np.ndarray
    ragged: list[Ragged]


def _ragged(line: int, last_line: int, found: int, width: int) -> Ragged:
    cause = f"; a quote runs on to line {last_line}" if last_line > line else ""
    return Ragged(line, f"{found} cells where the header has {width}{cause}")


def _chunks_of_rows(rows: Iterable[Row], layout: Layout, positions: list[int]) -> Iterator[Chunk]:
    body = (row for row in rows if row.line > layout.header.line)
    while some := list(islice(body, _BATCH_ROWS)):
        whole = [row for row in some if len(row.cells) == layout.width]
        yield Chunk(
            [pa.array([row.cells[at] for row in whole], pa.string()) for at in positions],
            np.array([row.line for row in whole], np.int64),
            [
                _ragged(*row[:2], len(row.cells), layout.width)
                for row in some
                if len(row.cells) != layout.width
            ],
        )


class Delimited:
    def __init__(self, path: Path, expect: Collection[str]) -> None:
        self._path = path
        self._gzipped = path.suffix.lower() == ".gz"
        with self._text() as text:
            lines = text.readlines(1 << 18)
        self._separator = layouts.find_separator(lines)
        rows = [row for row in layouts.head_rows(lines, self._separator) if not _is_hint(row)]
        self.layout = find_layout(rows, expect, path.name)
        proven = decimal_mark({cell for row in rows for cell in row.cells})
        self.decimal = proven or ("." if self._separator == "," else None)
        # Arrow does not see a quote that follows a space.
        self._padded = f"{self._separator} " in lines[self.layout.header.line - 1]

    @contextmanager
    def _text(self) -> Iterator[TextIO]:
        with storage.reading(self._path) as file:
            content = gzip.GzipFile(fileobj=file) if self._gzipped else file
            yield TextIOWrapper(content, encoding="utf-8-sig", newline="")

    def chunks(self, positions: list[int]) -> Iterator[Chunk]:
        if self._padded:
            with self._text() as text:
                yield from _chunks_of_rows(layouts.split_rows(text, self._separator), self.layout, positions)
        else:
            with storage.for_arrow(self._path) as file:
                # Arrow closes it, once it has stopped reading ahead. Closed sooner, its descriptor would go
                # to the next file that is opened, and a last read would take a block out of that.
                stream = pa.input_stream(file, "gzip" if self._gzipped else None)
                yield from self._arrow_chunks(stream, positions)

    def _arrow_chunks(self, stream: pa.NativeFile, positions: list[int]) -> Iterator[Chunk]:
        header, width = self.layout.header, self.layout.width
        skipped: deque[tuple[int, int, int]] = deque()  # row number, line breaks, cells (0 if blank)

        def skip(row: Any) -> str:
            blank = not any(layouts.head_rows(row.text[:1000].splitlines(True), self._separator))
            skipped.append((row.number, row.text.count("\n"), 0 if blank else row.actual_columns))
            return "skip"

        names = [str(at) for at in range(width)]
        # Arrow refuses a file that ends with its header.
        with self._text() as text:
            if next(islice(text, header.last_line, None), None) is None:
                return
        reader = pyarrow.csv.open_csv(
            stream,
            # Arrow numbers the rows that it skips only when it reads on one thread.
            pyarrow.csv.ReadOptions(
                use_threads=False, block_size=_BLOCK_BYTES, skip_rows=header.last_line, column_names=names
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self._separator,
                newlines_in_values=True,
                ignore_empty_lines=False,
                invalid_row_handler=skip,
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string())),
        )
        number = line = header.last_line + 1

        def place(breaks: np.ndarray, last: bool) -> tuple[np.ndarray, list[Ragged]]:
            """Interleave the parsed rows with the skipped ones, to give each its first line."""
            nonlocal number, line
            gaps: list[tuple[int, int, int]] = []
            while skipped and (last or skipped[0][0] <= number + len(breaks) + len(gaps)):
                gaps.append(skipped.popleft())
            spans = np.ones(len(breaks) + len(gaps), np.int64)
            parsed = np.ones(len(spans), bool)
            at = [gap[0] - number for gap in gaps]
            parsed[at] = False
            spans[parsed] += breaks
            spans[~parsed] += np.array([gap[1] for gap in gaps], np.int64)
            starts = line + np.cumsum(spans) - spans
            number, line = number + len(spans), line + int(spans.sum())
            firsts = starts[at].tolist()
            return starts[parsed], [
                _ragged(first, first + extra, found, width)
                for first, (_, extra, found) in zip(firsts, gaps, strict=True)
                if found
            ]

        for batch in reader:
            lines, ragged = place(_line_breaks(batch), last=False)
            if len(batch) and self._swallowed_rows(batch.column(width - 1)[-1].as_py()):
                ragged.append(
                    Ragged(int(lines[-1]), "a quote never closes, so the rest of the file is in it")
                )
                batch, lines = batch[:-1], lines[:-1]
            yield Chunk([batch.column(at) for at in positions], lines, ragged)
        if skipped:
            yield Chunk(
                [pa.array([], pa.string())] * len(positions), *place(np.zeros(0, np.int64), last=True)
            )

    def _swallowed_rows(self, cell: str) -> bool:
        """Arrow lets a file's end close a quote. In the last column, the row still looks whole."""
        further = cell.splitlines()[1:]
        counts = {line.count(self._separator) for line in further if line}
        return cell.endswith("\n") and counts == {self.layout.width - 1}


def _is_hint(row: Row) -> bool:
    return row.line == 1 and row.cells[0].lower().startswith("sep=")


def _line_breaks(batch: pa.RecordBatch) -> np.ndarray:
    breaks = np.zeros(len(batch), np.int64)
    for column in batch.columns:
        data = column.buffers()[2]
        if data is not None and b"\n" in data.to_pybytes():
            breaks += pc.count_substring(column, "\n").to_numpy()
    return breaks


class Sheet:
    def __init__(self, rows: list[Row], expect: Collection[str], file: str) -> None:
        self._rows = rows
        self.layout = find_layout(rows[:HEAD_ROWS], expect, file)
        self.decimal = decimal_mark({cell for row in rows[:HEAD_ROWS] for cell in row.cells})

    def chunks(self, positions: list[int]) -> Iterator[Chunk]:
        return _chunks_of_rows(self._rows, self.layout, positions)


def read_sheets(path: Path) -> dict[str, list[Row]]:
    with storage.reading(path) as file:
        book = CalamineWorkbook.from_filelike(file)
    return {
        name: _sheet_rows(book.get_sheet_by_name(name, load_merged_cells=False)) for name in book.sheet_names
    }


def main_sheet(path: Path, expect: Collection[str]) -> Sheet:
    """The largest sheet, among those with an expected column if any has one."""
    expected = {layouts.name_key(name) for name in expect}

    def merit(rows: list[Row]) -> tuple[bool, int]:
        names = (layouts.name_key(cell) for row in rows[:HEAD_ROWS] for cell in row.cells)
        return not expected.isdisjoint(names), sum(len(row.cells) for row in rows)

    return Sheet(max(read_sheets(path).values(), key=merit), expect, path.name)


def _sheet_rows(sheet: Any) -> list[Row]:
    rows = ([_cell_text(value) for value in values] for values in sheet.to_python(skip_empty_area=False))
    return [Row(line, line, cells) for line, cells in enumerate(rows, 1) if any(cells)]


def _cell_text(value: Any) -> str:
    if not isinstance(value, float):
        return str(value).strip()
    text = re.sub(r"\.0$", "", repr(value))
    # A stored number is never ambiguous, so it must not look like 1.234 beside text with decimal commas.
    return text + "0" if EITHER_WAY.fullmatch(text) else text


class Parquet:
    """A row's line is its number, counted from 1. Lists and structs are left out."""

    decimal: str | None = "."

    def __init__(self, path: Path, expect: Collection[str]) -> None:
        self._path = path
        with storage.for_arrow(path) as file:
            self._names = [field.name for field in pq.read_schema(file) if not pa.types.is_nested(field.type)]
        self.layout = find_layout([Row(0, 0, [name.strip() for name in self._names])], expect, path.name)

    def chunks(self, positions: list[int]) -> Iterator[Chunk]:
        names, line = [self._names[at] for at in positions], 1
        with storage.for_arrow(self._path) as source, pq.ParquetFile(source, pre_buffer=False) as file:
            for batch in file.iter_batches(_BATCH_ROWS, columns=names):
                columns = [batch.column(name).cast(pa.string()) for name in names]
                yield Chunk(columns, np.arange(line, line + len(batch)), [])
                line += len(batch)
