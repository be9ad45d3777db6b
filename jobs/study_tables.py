"""A researcher's table, a row per patient, as typed columns."""

import unicodedata
from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core.errors import InputError, UsageError
from oncorisk.core.tabular import Batch, flags, name_key, numbers, open_table, without_unknowns
from oncorisk.jobs.progress import say

_SUMMARY_ROWS = frozenset({"total", "totals", "grandtotal", "sum", "mean", "average"})
_MOST_CODES = 12
_WITH_UNIT = r"^(?P<number>[-+]?\d[\d.,]*)\s*(?P<unit>(?:[%°]|\pL)(?:[%/\pL]\S*)?)$"


def listed(names: str | None) -> list[str]:
    """The names in an option such as `--features age, grade`."""
    return [name.strip() for name in (names or "").split(",") if name.strip()]


def make_out_folder(out: Path) -> None:
    """Before the fitting, so that a bad --out costs no wait."""
    try:
        out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"--out {out} cannot be made a folder: {error.strerror}") from None


class StudyTable:
    """Every method takes a column's name in any case and spacing."""

    def __init__(self, path: Path, expect: Collection[str] = ()) -> None:
        table = open_table(path, expect)
        self.name, self.columns = path.name, table.columns
        self.find, self.column = table.find, table.column
        self.rows = rows = table.read()
        if not len(rows):
            raise InputError(f"{path.name} has a header but no rows; export it again")
        first = [name_key(rows.cells[self.columns[0]][at].as_py() or "") for at in (0, -1)]
        if first[1] in _SUMMARY_ROWS and first[0] not in _SUMMARY_ROWS:
            say(f"{path.name} line {rows.lines[-1]} is a summary row, and is left out.")
            self.rows = _part(self.rows, slice(-1))
        if _starts_with_units(self.rows):
            say(f"{path.name} line {rows.lines[0]} holds units, and is left out.")
            self.rows = _part(self.rows, slice(1, None))
        for name in self.columns:
            if name != self.find("patient_id"):
                self._strip_unit(name)

    def __len__(self) -> int:
        return len(self.rows)

    def ids(self) -> list[str]:
        """The `id` of external.csv: `patient_id`, or else the 0-based row number."""
        if (column := self.find("patient_id")) is None:
            return [str(row) for row in range(len(self))]
        return [text or "" for text in self.rows.cells[column].to_pylist()]

    def require_one_row_each(self) -> None:
        """A patient on two rows would land on both sides of a split."""
        seen: dict[str, int] = {}
        for line, patient in zip(self.rows.lines.tolist(), self.ids(), strict=True):
            if patient and seen.setdefault(patient, line) != line:
                raise InputError(
                    f"{self.name} lines {seen[patient]} and {line} have the same patient_id; keep only one"
                )

    def numbers(self, name: str) -> np.ndarray:
        return self.rows.numbers(self.column(name))

    def binary(self, name: str) -> np.ndarray:
        """An outcome, event or treatment as 1, 0 and NaN."""
        column = self.column(name)
        values, other = flags(self.rows.cells[column])
        if other.any():
            raise InputError(
                f"{self.rows.cite(column, int(other.argmax()))} is not 0 or 1, so {column} is not binary; "
                "recode it as 1 and 0 (or yes and no), and leave unknowns empty"
            )
        return values

    def categories(self, name: str) -> list[str | None]:
        """Labels in lower case, with 2.0 the same label as 2."""
        cells = without_unknowns(self.rows.cells[self.column(name)]).dictionary_encode()
        values = numbers(cells.dictionary, self.rows.decimal).values
        labels = [
            unicodedata.normalize("NFKC", text).casefold().rstrip(".") if np.isnan(value) else f"{value:.15g}"
            for text, value in zip(cells.dictionary.to_pylist(), values, strict=True)
        ]
        return pa.array(labels, pa.string()).take(cells.indices).to_pylist()

    def frame(self, names: Sequence[str], *, categorical: Collection[str] = ()) -> pd.DataFrame:
        """Float columns (yes and no as 1 and 0) and category columns, under the names as given."""
        forced = {self.column(name) for name in categorical}
        kinds = {name: self.column(name) in forced or self._holds_labels(name) for name in names}
        return self._frame(kinds)

    def frame_like(self, training: pd.DataFrame) -> pd.DataFrame:
        """External data with the training columns and types. A column that it lacks is unknown."""
        absent = [name for name in training if self.find(name) is None]
        if len(absent) == training.shape[1]:
            raise InputError(f"{self.name} has none of the study's columns, such as {absent[0]}")
        if absent:
            say(f"{self.name} lacks {', '.join(absent)}; these count as unknown.")
        kinds = {name: training[name].dtype == "category" for name in training if name not in absent}
        frame = self._frame(kinds).reindex(columns=training.columns)
        for name in training.select_dtypes("category"):
            known = frame[name].astype(object).astype(training[name].dtype)
            if new := int(known.isna().sum() - frame[name].isna().sum()):
                say(
                    f"{self.name}: {new} cells of {name} have a label new to the study, and count as unknown."
                )
            frame[name] = known
        return frame

    def _strip_unit(self, column: str) -> None:
        """Read "22 mm" as 22, if every known cell has that same unit."""
        cells = without_unknowns(self.rows.cells[column])
        parts = pc.extract_regex(cells, _WITH_UNIT)
        units = pc.struct_field(parts, "unit").drop_null().unique()
        if len(units) == 1 and parts.null_count == cells.null_count:
            say(f"{self.name}: {column} is read as numbers, in {units[0]}.")
            self.rows.cells[column] = pc.struct_field(parts, "number")

    def _frame(self, is_category: dict[str, bool]) -> pd.DataFrame:
        columns = {
            name: pd.Categorical(self.categories(name)) if category else self._measure(self.column(name))
            for name, category in is_category.items()
        }
        return pd.DataFrame(columns, index=range(len(self)))

    def _measure(self, column: str) -> np.ndarray:
        values, other = flags(self.rows.cells[column])
        return self.rows.numbers(column) if other.any() else values

    def _holds_labels(self, name: str) -> bool:
        """A few words among many numbers are mistakes, to be refused. They do not make a category."""
        cells = without_unknowns(self.rows.cells[self.column(name)]).drop_null()
        words = numbers(cells, self.rows.decimal or ".").unreadable
        if not words.any() or not flags(cells).unreadable.any():
            return False
        if len(cells.unique()) <= _MOST_CODES:
            return bool(words.mean() > 0.1)
        # Sizes in two units are no category either.
        return bool((words & ~pc.match_substring_regex(cells, _WITH_UNIT).to_numpy(False)).mean() > 0.5)


def _part(rows: Batch, kept: slice) -> Batch:
    return replace(
        rows, cells={name: cells[kept] for name, cells in rows.cells.items()}, lines=rows.lines[kept]
    )


def _starts_with_units(rows: Batch) -> bool:
    """The first row has only words, and only above numbers. A row of "NA" is a patient."""
    filled = [cells[:50] for cells in rows.cells.values() if cells[0].is_valid]
    parsed = [numbers(cells, rows.decimal or ".") for cells in filled]
    return (
        len(rows) > 1
        and all(np.isnan(values[0]) and not unreadable[1:].any() for values, unreadable in parsed)
        and any(
            each.unreadable[0] or cells[0].as_py() == "-" for cells, each in zip(filled, parsed, strict=True)
        )
    )
