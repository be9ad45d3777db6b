"""One patient's timeline as it stood at one moment. Features, scores and tasks read nothing else."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import wraps
from itertools import groupby
from math import inf
from typing import Any, NamedTuple, TypeVar

import numpy as np
from msgspec.structs import replace

from oncorisk.core.days import YEAR
from oncorisk.features.columns import run_starts
from oncorisk.features.facts import TOOK_PLACE, UNDATED, Fact, Kind, Timeline

__all__ = ["UNDATED", "Chart", "Fact", "Gathered", "Patient", "gather", "per_chart"]

T = TypeVar("T")
_UNKNOWN: Any = object()


@dataclass(frozen=True)
class Patient:
    source: str
    patient_id: str
    sex: str | None = None
    born: float | None = None
    race: str | None = None
    site: str | None = None
    simulated: bool = False


class Chart:
    """The facts that had both happened and reached the chart before `now`.

    The lists that it returns are shared between her charts, so never change one.
    """

    __slots__ = ("_memo", "_runs", "_timeline", "_until", "administrations_since", "now", "patient")

    def __init__(
        self,
        patient: Patient,
        now: float,
        timeline: Timeline,
        administrations_since: float = inf,
        happened_before: float = inf,
    ) -> None:
        self.patient, self.now = patient, now
        # When her feed first charted a chemotherapy administration, for anyone. Until then orders stand in.
        self.administrations_since = administrations_since
        self._timeline, self._runs = timeline, timeline.runs
        self._until = now if now < happened_before else happened_before
        self._memo: dict[Any, Any] = {}

    def at(self, time: float) -> "Chart":
        """The same chart at an earlier time. It cannot be moved forward."""
        if time >= self.now:
            return self
        return Chart(self.patient, time, self._timeline, self.administrations_since, self._until)

    def happened_before(self, time: float) -> "Chart":
        """What is known now of an earlier time, as when a registry reports months late."""
        if time >= self._until:
            return self
        return Chart(self.patient, self.now, self._timeline, self.administrations_since, time)

    def entries(self, concept: str) -> list[Fact]:
        """Every visible fact of a concept, orders and plans included, oldest first."""
        if concept not in self._runs:
            return []
        run, source, now, until = self._runs[concept], self._timeline.facts, self.now, self._until
        if source.complete[run] < until:
            return source.run(run)
        return [
            fact if fact.end is None or fact.end < now else replace(fact, end=None)
            for fact in source.run(run)
            if fact.known < now and fact.time < until
        ]

    def facts(self, concept: str) -> list[Fact]:
        """The visible facts of a concept that took place, oldest first."""
        if concept not in self._runs:
            return []
        run, source = self._runs[concept], self._timeline.facts
        if source.took_place[run] and source.complete[run] < self._until:
            return source.run(run)
        if concept not in self._memo:
            self._memo[concept] = [fact for fact in self.entries(concept) if fact.mode in TOOK_PLACE]
        return self._memo[concept]

    def has(self, *concepts: str) -> bool:
        for concept in concepts:  # noqa: SIM110  The commonest call of a night: a generator doubles its cost.
            if concept in self._runs and self.facts(concept):
                return True
        return False

    def first(self, *concepts: str) -> Fact | None:
        first = None
        for concept in concepts:
            if concept in self._runs and (found := self.facts(concept)):
                first = found[0] if first is None or found[0].time < first.time else first
        return first

    def last(self, *concepts: str) -> Fact | None:
        last = None
        for concept in concepts:
            if concept in self._runs and (found := self.facts(concept)):
                last = found[-1] if last is None or found[-1].time > last.time else last
        return last

    def value(self, concept: str, *, within: float = inf) -> float | None:
        """The newest measured value, if it is at most `within` days old."""
        for fact in reversed(self.facts(concept)):
            if fact.value is not None:
                return fact.value if self.now - fact.time <= within else None
        return None

    def age(self, time: float | None = None) -> float | None:
        """Her age in years at a time, or now."""
        if self.patient.born is None:
            return None
        # The extra half day keeps a birthday from reading as 69.999 in a year after a leap day.
        return ((self.now if time is None else time) - self.patient.born + 0.5) / YEAR

    @property
    def last_seen(self) -> float:
        """When she last had a visit or any other fact; UNDATED if never."""
        if "last seen" not in self._memo:
            source, _, rows = self._timeline
            times = source.time[rows]
            times = times[(source.known[rows] < self.now) & (times < self._until)]
            self._memo["last seen"] = times.item(times.argmax()) if len(times) else UNDATED
        return self._memo["last seen"]


def per_chart(function: Callable[..., T]) -> Callable[..., T]:
    """Work out a function of a chart and at most one argument once, however many models and rules ask."""

    @wraps(function)
    def remembered(chart: Chart, argument: Any = _UNKNOWN) -> T:
        found = chart._memo.get(key := (function, argument), _UNKNOWN)
        if found is _UNKNOWN:
            found = function(chart) if argument is _UNKNOWN else function(chart, argument)
            if found is not chart:  # a cycle would leave the whole shard to the garbage collector
                chart._memo[key] = found
        return found

    return remembered


class Gathered(NamedTuple):
    """Facts of many charts as columns, in order of chart, concept and time."""

    chart: np.ndarray  # its place among the charts
    label: np.ndarray
    concept: np.ndarray  # a number that tells one of a chart's concepts from another
    time: np.ndarray
    value: np.ndarray  # NaN for none

    def where(self, keep: np.ndarray) -> "Gathered":
        return Gathered(*(column[keep] for column in self))

    @property
    def is_first(self) -> np.ndarray:
        """Whether each is the oldest gathered of its chart and concept."""
        return run_starts(self.chart, self.concept)

    @property
    def is_last(self) -> np.ndarray:
        return np.roll(self.is_first, -1)


def gather(charts: Sequence[Chart], label: Callable[[Kind], int | None]) -> Gathered:
    """Every visible entry whose kind has a label, with no `Fact` made."""
    parts = [Gathered(*np.zeros((3, 0), int), *np.zeros((2, 0)))]
    for source, group in groupby(enumerate(charts), lambda each: each[1]._timeline.facts):
        places, own = zip(*group, strict=True)
        labels = np.array([-1 if (found := label(kind)) is None else found for kind in source.kinds], int)
        wanted = np.flatnonzero((labels >= 0)[source.kind])
        starts, stops = np.searchsorted(
            wanted, np.array([(chart._timeline.rows.start, chart._timeline.rows.stop) for chart in own]).T
        )
        sizes = stops - starts
        rows = wanted[np.arange(sizes.sum()) + np.repeat(stops - sizes.cumsum(), sizes)]
        now, until = np.repeat(np.array([(chart.now, chart._until) for chart in own]).T, sizes, axis=1)
        visible = (source.known[rows] < now) & (source.time[rows] < until)
        rows = rows[visible]
        parts.append(
            Gathered(
                np.repeat(places, sizes)[visible],
                labels[source.kind[rows]],
                source.concept[rows],
                source.time[rows],
                source.value[rows],
            )
        )
    return Gathered(*map(np.concatenate, zip(*parts, strict=True)))
