"""A chart as the cardiac model's time series."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from oncorisk.core.concepts import CONCEPTS
from oncorisk.core.days import MONTH, YEAR
from oncorisk.core.packaged import read_toml
from oncorisk.core.records import Mode, Origin
from oncorisk.features.chart import Chart, Fact, gather, per_chart
from oncorisk.features.facts import TOOK_PLACE, Kind
from oncorisk.features.tensors import Events, series
from oncorisk.features.treatment import NEAR_THE_HEART, body_surface, doses
from oncorisk.features.tumour import category, diagnosed_at

_LISTS = read_toml("oncorisk.features", "cardiac.toml")
_CONCEPTS = [
    name for kind in ("measurements", "conditions", "drugs", "treatments", "scales") for name in _LISTS[kind]
]
NAMES = (*_LISTS["derived"], *_CONCEPTS)
_INDEX = {name: index for index, name in enumerate(NAMES)}
_MEASUREMENTS, _CONDITIONS, _DRUGS = (
    frozenset(_LISTS[kind]) for kind in ("measurements", "conditions", "drugs")
)
_TEXT, _PLANNED = Origin.TEXT.value, Mode.PLANNED.value
# Steps widen with age, so that twenty years of visits make a short sequence and last week stays distinct.
_STEP_EDGES = np.array([0.25, 0.5, 1, 2, 3, 4.5, 6, 9, 12, 18, 24, 30, 36, 48, 60, 84, 120]) * MONTH


def descriptions() -> dict[str, dict[str, Any]]:
    """What a model must know of each variable to impute it and to explain it."""
    described: dict[str, dict[str, Any]] = {
        name: dict(entry) for name, entry in _LISTS["derived"].items()
    } | {name: {"label": CONCEPTS[name].label, "unit": CONCEPTS[name].unit} for name in _CONCEPTS}
    for name in (*_LISTS["measurements"], *_LISTS["scales"]):
        described[name]["expected"] = True  # so its absence is a gap, where a diagnosis's is not
    for name, normal in _LISTS["normal"].items():
        described[name]["normal"] = normal
    for name, scale in _LISTS["scales"].items():
        described[name]["levels"] = {str(number): text for text, number in scale.items()}
    return described


def series_of(charts: Sequence[Chart | None], *, use_race: bool) -> list[pa.Array]:
    """The columns of `tensors.SERIES`, each chart as of its own time. None gives an empty row."""
    places = np.array([place for place, chart in enumerate(charts) if chart], int)
    present, index = list(filter(None, charts)), dict(_INDEX)
    cells: list[float] = []
    lengths = np.zeros(len(present), int)
    for row, chart in enumerate(present):
        found = _worked_out(chart)
        if use_race and chart.patient.race:
            found += index.setdefault(f"race: {chart.patient.race.casefold()}", len(index)), chart.now, 1, 0
        cells += found
        lengths[row] = len(found) // 4
    worked_out = np.repeat(np.arange(len(present)), lengths), *np.fromiter(cells, float).reshape(-1, 4).T
    rows, variable, time, value, from_note = map(
        np.concatenate, zip(worked_out, _as_charted(present), strict=True)
    )
    ago = np.array([chart.now for chart in present])[rows] - time
    events = Events(places[rows], variable.astype(np.int32), value, ago, from_note)
    return series(events, list(index), len(charts), _STEP_EDGES)


def _as_charted(charts: Sequence[Chart]) -> tuple[np.ndarray, ...]:
    """Each measured value, each condition's first mention and each drug entry, for all charts at once."""

    def label(kind: Kind) -> int | None:
        if kind.concept in _DRUGS:
            counts = kind.mode != _PLANNED
        else:
            counts = kind.mode in TOOK_PLACE and (
                kind.concept in _MEASUREMENTS or kind.concept in _CONDITIONS
            )
        return 2 * _INDEX[kind.concept] + (kind.origin == _TEXT) if counts else None

    found = gather(charts, label)
    variable, from_note = found.label >> 1, found.label & 1
    measured, once = (
        np.array([name in names for name in NAMES])[variable] for names in (_MEASUREMENTS, _CONDITIONS)
    )
    value = np.where(measured, found.value, 1)
    kept = ~np.isnan(value) & (found.is_first | ~once)
    return tuple(column[kept] for column in (found.chart, variable, found.time, value, from_note))


def _worked_out(chart: Chart) -> list[float]:
    """Variable, time, value and whether a note gave it, for one observation after another."""
    found: list[float] = [_INDEX["age"], chart.now, chart.age() or 0, 0]
    if (diagnosis := diagnosed_at(chart)) is not None:
        found += _INDEX["years_since_diagnosis"], chart.now, (chart.now - diagnosis) / YEAR, 0
    for name in _LISTS["treatments"]:
        variable = _INDEX[name]
        for dose in doses(chart, name):
            found += variable, dose.time, 1, dose.origin == _TEXT
    for dose in _near_the_heart(chart)[:1]:
        found += _INDEX["left_radiation"], dose.time, 1, dose.origin == _TEXT
    for name, scale in _LISTS["scales"].items():
        for fact in chart.facts(name) if name == "smoking" else _settled(chart, name):
            if fact.text in scale:
                found += _INDEX[name], fact.time, scale[fact.text], fact.origin == _TEXT
    for time, total in _cumulative_anthracycline(chart):
        found += _INDEX["anthracycline_dose"], time, total, 0
    return found


def _settled(chart: Chart, concept: str) -> list[Fact]:
    """One fact for the value that wins the vote: the first, and from a note only if nothing else says it."""
    facts = chart.facts(concept)
    if len(facts) <= 1:
        return facts
    winner = category(chart, concept)
    agreeing = [fact for fact in facts if fact.text == winner]
    return ([fact for fact in agreeing if fact.origin != _TEXT] or agreeing)[:1]


def _near_the_heart(chart: Chart) -> list[Fact]:
    """Radiotherapy whose side is not charted is taken to be on the side of her tumour."""
    left = category(chart, "laterality") in ("left", "bilateral")
    return [
        dose
        for dose in doses(chart, "radiation")
        if dose.text in NEAR_THE_HEART or (left and dose.text in ("chest", None))
    ]


def _cumulative_anthracycline(chart: Chart) -> list[tuple[float, float]]:
    """The running total. One unknown dose makes it unknown, since too low a total would reassure."""
    totals, total = [], 0.0
    for dose in doses(chart, "anthracycline"):
        factor = _LISTS["doxorubicin_equivalents"].get(dose.text)
        area = 1.0 if dose.unit == "mg/m2" else _surface_area(chart, dose.time) if dose.unit == "mg" else None
        if not (factor and area and dose.value):
            return []
        total += dose.value * factor / area
        totals.append((dose.time, total))
    return totals


def _surface_area(chart: Chart, time: float) -> float | None:
    return body_surface(_nearest(chart, "weight", time), _nearest(chart, "height", time))


def _nearest(chart: Chart, concept: str, time: float) -> float | None:
    """The value nearest in time; the earlier of two as near."""
    times, values = _measured(chart, concept)
    after = bisect_left(times, time)
    around = range(max(after - 1, 0), min(after + 1, len(times)))
    return values[min(around, key=lambda place: abs(times[place] - time))] if times else None


@per_chart
def _measured(chart: Chart, concept: str) -> tuple[list[float], list[float]]:
    """Each time that it was measured, and the first value of that time."""
    firsts = {fact.time: fact.value for fact in reversed(chart.facts(concept)) if fact.value}
    times = sorted(firsts)
    return times, [firsts[time] for time in times]
