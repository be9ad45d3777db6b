"""Many patients' facts as columns. Most are only ever read in bulk, so a `Fact` is made when a rule asks."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import msgspec
import numpy as np

from oncorisk.core.records import Mode, Origin
from oncorisk.features.columns import run_starts

UNDATED = float("-inf")
TOOK_PLACE = frozenset({Mode.DONE.value, Mode.REPORTED.value})


class Fact(msgspec.Struct, frozen=True, gc=False):
    """A timeline row. Times are in the days of `core.days`."""

    concept: str
    time: float  # UNDATED when the chart gives no date: it is then known at every time
    known: float  # never before `time`
    value: float | None = None
    unit: str | None = None
    text: str | None = None
    end: float | None = None
    mode: str = Mode.DONE
    origin: str = Origin.STRUCTURED


class Kind(NamedTuple):
    """A fact without its numbers. Many facts are of one kind."""

    concept: str
    unit: str | None
    text: str | None
    mode: str
    origin: str


class Facts:
    """Rows in order of owner, concept and time. A run is one owner's rows of one concept."""

    def __init__(
        self,
        owner: np.ndarray,
        kind: np.ndarray,
        kinds: Sequence[Kind],
        numbers: np.ndarray,  # rows of time, known, value and end; NaN for no value or no end
    ) -> None:
        self.kind, self.kinds, self._numbers = kind, kinds, numbers
        self.time, self.known, self.value, end = numbers.T
        names, concept = np.unique(np.array([each.concept for each in kinds], object), return_inverse=True)
        self.concept = concept[kind]
        starts = np.flatnonzero(run_starts(owner, self.concept))
        self._starts: list[int] = [*starts.tolist(), len(owner)]
        self._owner: np.ndarray = owner[starts]
        self._concepts: list[str] = names[self.concept[starts]].tolist()
        self._kind_of_row = np.fromiter(kinds, object, len(kinds))[kind]
        self._made: list[list[Fact] | None] = [None] * len(starts)
        # For each run, the time after which all of it can be seen, and whether all of it took place.
        self.complete: list[float] = np.maximum.reduceat(np.fmax(self.known, end), starts).tolist()
        took_place = np.array([each.mode in TOOK_PLACE for each in kinds], bool)[kind]
        self.took_place: list[bool] = np.logical_and.reduceat(took_place, starts).tolist()

    def timelines(self, owners: int) -> list["Timeline"]:
        firsts = np.searchsorted(self._owner, np.arange(owners + 1)).tolist()
        return [
            Timeline(
                self,
                dict(zip(self._concepts[first:stop], range(first, stop), strict=True)),
                slice(self._starts[first], self._starts[stop]),
            )
            for first, stop in pairwise(firsts)
        ]

    def run(self, number: int) -> list[Fact]:
        made = self._made[number]
        if made is None:
            made = self._made[number] = []
            start, stop = self._starts[number], self._starts[number + 1]
            kinds = self._kind_of_row[start:stop].tolist()
            for place, (time, known, value, end) in enumerate(self._numbers[start:stop].tolist()):
                concept, unit, text, mode, origin = kinds[place]
                value, end = value if value == value else None, end if end == end else None
                made.append(Fact(concept, time, known, value, unit, text, end, mode, origin))
        return made


class Timeline(NamedTuple):
    """Where one patient's facts are, those still to come included. Read them through a `Chart`."""

    facts: Facts
    runs: dict[str, int]  # by concept
    rows: slice
