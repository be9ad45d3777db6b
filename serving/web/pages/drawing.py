"""The geometry of the patient page's charts. Templates turn it into SVG, and do all the escaping."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

from oncorisk.core.concepts import CONCEPTS
from oncorisk.serving.web import wording
from oncorisk.serving.web.pages.story import DIAGNOSES, MEASURES, MILESTONES, Entry, Story

LEFT, RIGHT, WIDTH = 150, 690, 840
_BEFORE_DIAGNOSIS = timedelta(days=180)
_NORMAL_LVEF = 50


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    start: float
    end: float

    def __call__(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low) if self.high > self.low else 0.5
        return round(self.start + min(1, max(0, share)) * (self.end - self.start), 1)


@dataclass
class Lane:
    label: str
    kind: str  # milestone, therapy, ordered, measure or lvef
    height: int
    latest: str
    marks: str = ""  # SVG paths
    line: str = ""
    alarms: str = ""
    labels: list[tuple[float, float, str]] = field(default_factory=list)
    limit: float | None = None


@dataclass(frozen=True)
class Timeline:
    lanes: list[Lane]
    ticks: list[tuple[float, str]]


def timeline(story: Story, as_of: date, measures: Sequence[str] = MEASURES) -> Timeline:
    """Milestones, therapies and measurements, from shortly before her diagnosis to the run's date."""
    diagnosed = [each.day for name in DIAGNOSES for each in story.happened(name)]
    days = diagnosed or [each.day for name in story.entries for each in story.dated(name)]
    start = min([as_of, *(day for day in days if day and day.year > 1900)]) - _BEFORE_DIAGNOSIS
    x = Scale(start.toordinal(), as_of.toordinal(), LEFT, RIGHT)
    lanes = [
        _events(name, found[:1], x, "milestone") for name in MILESTONES if (found := story.happened(name))
    ]
    for name, found in story.therapies().items():
        lanes.append(_events(name, found, x, "therapy" if found[0].took_place else "ordered"))
    if found := story.happened("cardiac_imaging"):
        lanes.append(_events("cardiac_imaging", found, x, "milestone"))
    for name in measures:
        if found := story.measured(name):
            lanes.append(_measure(name, found, x))
    return Timeline(lanes, [(x(day.toordinal()), label) for day, label in _ticks(start, as_of)])


def sparkline(points: Sequence[tuple[date, float]]) -> str:
    """On a canvas of 64 by 20."""
    risks = [risk for _, risk in points]
    x = Scale(points[0][0].toordinal(), points[-1][0].toordinal(), 2, 62)
    # From zero, so that a trivial change does not look like a cliff.
    y = Scale(0, max(0.05, *risks), 18, 2)
    return _line((x(day.toordinal()), y(risk)) for day, risk in points)


def survival(matched: dict[str, Any]) -> dict[str, Any]:
    """Two Kaplan-Meier curves with their bands, on a canvas of 420 by 240."""
    x, y = Scale(0, 60, 44, 410), Scale(0, 1, 204, 10)

    def steps(arm: dict[str, Any], name: str) -> list[tuple[float, float]]:
        times = arm["time"]
        ends = [*times[1:], times[-1]]
        spans = zip(times, ends, arm[name], strict=True)
        return [(x(time), y(value)) for *span, value in spans for time in span if value is not None]

    return {
        "arms": {
            name: {
                "line": _line(steps(arm, "survival")),
                "band": _line(steps(arm, "low") + steps(arm, "high")[::-1]),
            }
            for name, arm in ((name, matched[name]) for name in ("treated", "untreated"))
        },
        "years": [(x(12 * year), year) for year in range(6)],
        "shares": [(y(share / 100), share) for share in range(0, 101, 25)],
    }


def _at(entry: Entry) -> int:
    return (entry.day or date.min).toordinal()


def _events(concept: str, entries: list[Entry], x: Scale, kind: str) -> Lane:
    spans = dict.fromkeys(
        (x(_at(each)), x(max(_at(each), each.end.toordinal() if each.end and kind != "milestone" else 0)))
        for each in entries
        if max(_at(each), (each.end or date.min).toordinal()) >= x.low
    )
    marks = "".join(f"M{start} 10H{end}" for start, end in spans)
    latest = wording.day(entries[-1].day)
    latest = f"ordered {latest}" if kind == "ordered" else f"last {latest}" if len(entries) > 1 else latest
    return Lane(_label(concept), kind, 20, latest, marks)


def _measure(concept: str, entries: list[Entry], x: Scale) -> Lane:
    unit = wording.unit(CONCEPTS[concept].unit)
    latest = f"{wording.number(entries[-1].value)} {unit}, {entries[-1].day:%b %Y}".replace(" %", "%")
    entries = [each for each in entries if _at(each) >= x.low]
    values = [each.value or 0.0 for each in entries]
    if not values:
        return Lane(_label(concept), "measure", 20, latest)
    if concept == "lvef":
        lane, y = Lane("LVEF", "lvef", 84, latest), Scale(min(40, *values), max(70, *values), 76, 20)
        lane.limit = y(_NORMAL_LVEF)
        alarming = [value < _NORMAL_LVEF for value in values]
    else:
        # The lane spans at least 30% of the level, so that noise is not drawn as a swing.
        margin = max(0, 0.3 * max(values) - (max(values) - min(values))) / 2
        lane, y = (
            Lane(_label(concept), "measure", 28, latest),
            Scale(min(values) - margin, max(values) + margin, 23, 5),
        )
        alarming = [each.text == "raised" for each in entries]
    points = [(x(_at(each)), y(value)) for each, value in zip(entries, values, strict=True)]
    lane.line, lane.marks = _line(dict.fromkeys(points)), _dots(points)
    lane.alarms = _dots(point for point, alarm in zip(points, alarming, strict=True) if alarm)
    if concept == "lvef":
        for (across, up), value in zip(points[::-1], values[::-1], strict=True):
            if not lane.labels or lane.labels[-1][0] - across > 18:
                lane.labels.append((across, up - 8, f"{value:.0f}"))
    return lane


def _label(concept: str) -> str:
    short = {
        "breast_cancer": "diagnosis",
        "breast_cancer_in_situ": "in-situ diagnosis",
        "lumpectomy": "lumpectomy",
        "cardiac_imaging": "heart imaging",
        "fluorouracil": "fluoropyrimidine",
        "platinum": "platinum",
        "cad": "coronary disease",
        "tia": "TIA",
    }
    return wording.sentence(short.get(concept) or wording.concept(concept))


def _line(points: Iterable[tuple[float, float]]) -> str:
    joined = "L".join(f"{x} {y}" for x, y in points)
    return joined and f"M{joined}"


def _dots(points: Iterable[tuple[float, float]]) -> str:
    return "".join(f"M{x} {y}h0" for x, y in dict.fromkeys(points))


def _ticks(start: date, end: date) -> list[tuple[date, str]]:
    first, last = (12 * day.year + day.month - 1 for day in (start, end))
    step = next((each for each in (1, 3, 6, 12, 24, 60) if last - first <= 8 * each), 240)
    days = (
        date(month // 12, month % 12 + 1, 1) for month in range(first // step * step + step, last + 1, step)
    )
    return [(day, f"{day:%Y}" if step >= 12 else f"{day:%b %Y}") for day in days]
