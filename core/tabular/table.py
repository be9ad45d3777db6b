"""A table file, read whole or in batches of text cells that remember their lines."""

import csv
import difflib
import zlib
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError

from oncorisk.core.errors import InputError
from oncorisk.core.tabular.cells import EITHER_WAY, numbers
from oncorisk.core.tabular.formats import Delimited, Parquet, Ragged, Sheet, main_sheet, read_sheets
from oncorisk.core.tabular.layout import name_key

Source = Delimited | Sheet | Parquet
_FORMATS: dict[str, Callable[[Path, Collection[str]], Source]] = {
    **dict.fromkeys((".csv", ".tsv", ".csv.gz", ".tsv.gz"), Delimited),
    **dict.fromkeys((".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"), main_sheet),
    ".parquet": Parquet,
}


@dataclass(frozen=True)
class Batch:
    """Rows as trimmed text, null where empty."""

    file: str
    cells: dict[str, pa.Array]
    lines: np.ndarray  # where each row starts in the file, counted from 1
    ragged: list[Ragged]
    decimal: str | None

    def __len__(self) -> int:
        return len(self.lines)

    def numbers(self, column: str) -> np.ndarray:
        """The column as floats, NaN where unknown. An unreadable cell is refused."""
        parsed = numbers(self.cells[column], self.decimal)
        if not parsed.unreadable.any():
            return parsed.values
        row = int(parsed.unreadable.argmax())
        if EITHER_WAY.fullmatch(self.cells[column][row].as_py()):
            raise InputError(
                f"{self.cite(column, row)} could hold a decimal mark or a thousands separator; "
                "save the file with commas between cells, decimal points and no thousands separators"
            )
        raise InputError(f"{self.cite(column, row)} is not a number; correct the cell or empty it")

    def cite(self, column: str, row: int) -> str:
        """The start of a message about one cell."""
        value = self.cells[column][row].as_py() or ""
        return f'{self.file} line {self.lines[row]}, column {column}: "{value[:40]}"'


class Table:
    def __init__(self, path: Path, source: Source, sheet: str | None = None) -> None:
        self.path = path
        self.sheet = sheet
        self.columns = list(source.layout.columns)
        self.decimal = source.decimal  # the mark that the first rows prove, if they do
        self._source = source

    def find(self, *spellings: str) -> str | None:
        """The header for the first of these names that is there, whatever its case and spacing."""
        known = {name_key(column): column for column in self.columns}
        return next((known[key] for key in map(name_key, spellings) if key in known), None)

    def column(self, *spellings: str) -> str:
        """As `find`, but the column must be there."""
        if (found := self.find(*spellings)) is not None:
            return found
        close = difflib.get_close_matches(spellings[0], self.columns, 1)
        # Without a header the first row is a patient's, so the message does not list it.
        hint = f"did you mean {close[0]}?" if close else "check the row that names the columns"
        raise InputError(f"{self.path.name} has no column {spellings[0]}; {hint}")

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[Batch]:
        """Stream the rows in flat memory. Rows in which all these columns are empty are left out."""
        names = self.columns if columns is None else list(columns)
        with _explained(self.path):
            for chunk in self._source.chunks([self._source.layout.columns[name] for name in names]):
                cells = [_trimmed(column) for column in chunk.columns]
                lines = chunk.lines
                if all(column.null_count for column in cells):
                    filled = np.any([column.is_valid().to_numpy(False) for column in cells], axis=0)
                    cells, lines = [column.filter(filled) for column in cells], lines[filled]
                yield Batch(
                    self.path.name, dict(zip(names, cells, strict=True)), lines, chunk.ragged, self.decimal
                )

    def read(self, columns: Sequence[str] | None = None) -> Batch:
        """All the rows at once. A ragged row is refused."""
        batches = []
        for batch in self.batches(columns):
            for line, reason in batch.ragged:
                raise InputError(f"{self.path.name} line {line}: {reason}; check its separators and quotes")
            batches.append(batch)
        cells = {
            name: pa.chunked_array([batch.cells[name] for batch in batches], pa.string()).combine_chunks()
            for name in (self.columns if columns is None else columns)
        }
        lines = np.concatenate([np.zeros(0, np.int64), *(batch.lines for batch in batches)])
        return Batch(self.path.name, cells, lines, [], self.decimal)


def is_table(path: Path) -> bool:
    return path.name.lower().endswith(tuple(_FORMATS))


def open_table(path: Path, expect: Collection[str] = ()) -> Table:
    """Read a file's layout. `expect` names columns that help to tell the header and the sheet."""
    with _explained(path):
        return Table(path, _format_of(path)(path, expect))


def open_sheets(path: Path, expect: Collection[str] = ()) -> list[Table]:
    """A table for each sheet of a workbook that is not empty, or the one table of any other file."""
    if _format_of(path) is not main_sheet:
        return [open_table(path, expect)]
    with _explained(path):
        sheets = read_sheets(path).items()
    return [
        Table(path, Sheet(rows, expect, f"{path.name}, sheet {name}"), name) for name, rows in sheets if rows
    ]


def _format_of(path: Path) -> Callable[[Path, Collection[str]], Source]:
    return next((kind for end, kind in _FORMATS.items() if path.name.lower().endswith(end)), Delimited)


def _trimmed(cells: pa.Array) -> pa.Array:
    cells = pc.utf8_trim_whitespace(cells)
    return pc.if_else(pc.equal(cells, ""), None, cells)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    """The libraries' own messages can quote a row, so they are not passed on."""
    try:
        yield
    except (UnicodeDecodeError, pa.ArrowException, CalamineError, csv.Error, zlib.error, EOFError) as error:
        if isinstance(error, UnicodeDecodeError) or "invalid UTF8" in str(error):
            raise InputError(f'{path.name} is not UTF-8 text; save it as "CSV UTF-8"') from None
        if isinstance(error, csv.Error) or "straddl" in str(error):
            raise InputError(f"{path.name} has a very long row; look for a quote that never closes") from None
        raise InputError(f"{path.name} is damaged, or not what its name says; export it again") from None
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror or 'it is damaged or cut short'}") from None
