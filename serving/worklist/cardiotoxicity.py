"""Signs that cancer treatment has harmed her heart."""

from collections.abc import Iterator
from typing import NamedTuple

from oncorisk.core.concepts import CONCEPTS
from oncorisk.core.days import MONTH, YEAR
from oncorisk.core.settings.nightly import WorklistSettings
from oncorisk.features.chart import UNDATED, Chart
from oncorisk.features.treatment import Course, courses, reached_heart, recalled
from oncorisk.serving.worklist.task import CARDIOTOXIC, Task, already_asked, describe, on

_DAYS_TO_ACT = 2
# ESC 2022 grades a new LVEF under this as severe, however small the fall.
_SEVERE_LVEF = 40
_HISTORIES = {"anthracycline_history": "anthracycline", "heart_radiation_history": "radiation"}


class _Sign(NamedTuple):
    time: float
    words: str
    urgency: float


class _Exposure(NamedTuple):
    start: float
    words: str


def cardiotoxicity(chart: Chart, settings: WorklistSettings) -> Iterator[Task]:
    if not chart.has("chf", "cm", "lvef", "troponin") or not (exposures := sorted(_exposures(chart))):
        return
    # What is found on the day of a first dose is the baseline, whatever its hour.
    starts = [_day_end(exposure.start) for exposure in exposures]
    visit = chart.last("cardiology_visit")
    seen = visit.time if visit else UNDATED
    # A cardiologist may have made that day's diagnosis. That day's test may be all that the visit was for.
    tests = (*_fallen_lvef(chart, starts, seen, settings), *_raised_troponin(chart, settings))
    signs = [sign for sign in tests if seen < _day_end(sign.time)]
    signs += [sign for sign in _new_heart_failure(chart, starts[0]) if _day_end(seen) <= sign.time]
    if not signs:
        return
    signs.sort(reverse=True)
    newest = signs[0].time
    treatment = [exposure.words for exposure in exposures if exposure.start <= newest]
    found = " ".join([*(sign.words for sign in signs), *treatment[-3:], "No cardiology visit found since."])
    yield Task(
        "cardiotoxicity",
        episode="heart",
        action="Tell the oncologist today and arrange a cardiology visit.",
        due=newest + _DAYS_TO_ACT,
        evidence=found + already_asked(chart, "cardiology_visit", seen),
        evidence_time=newest,
        urgency=sum(sign.urgency for sign in signs),
    )


def _exposures(chart: Chart) -> Iterator[_Exposure]:
    for concept, name in CARDIOTOXIC.items():
        given = courses(chart, concept)
        yield from (_Exposure(course.start, describe(name, course)) for course in given)
        if not given and chart.has(concept):
            yield _Exposure(UNDATED, f"{name} is charted with no date.")
    for history, concept in _HISTORIES.items():
        if entry := recalled(chart, history, concept):
            yield _Exposure(entry.time, f"The chart records a {CONCEPTS[history].label}.")
    near = [fact for fact in chart.facts("radiation") if fact.time != UNDATED and reached_heart(chart, fact)]
    if near:
        words = describe("Radiotherapy to the left chest or mediastinum", Course(near))
        yield _Exposure(near[0].time, words)


def _new_heart_failure(chart: Chart, since: float) -> Iterator[_Sign]:
    for concept in ("chf", "cm"):
        if (first := chart.first(concept)) and first.time != UNDATED and first.time >= since:
            yield _Sign(first.time, f"New {CONCEPTS[concept].label} on {on(first.time)}.", 3)


def _fallen_lvef(
    chart: Chart, starts: list[float], seen: float, settings: WorklistSettings
) -> Iterator[_Sign]:
    results = _lowest_each_day(chart)
    if not results or results[-1][0] < starts[0] or results[-1][1] >= settings.lvef_floor:
        return
    *earlier, (time, lvef) = results

    def before(moment: float) -> list[float]:
        return [value for when, value in earlier if when < moment][-1:]

    # Cardiology has lately seen her with an LVEF as low as this.
    if time - seen <= YEAR and any(value <= lvef for value in before(seen // 1)):
        return
    baselines = [value for start in starts if start <= time for value in before(start)]
    baseline = max(baselines or [value for _, value in earlier], default=None)
    urgency = 2 + (lvef < _SEVERE_LVEF)
    if baseline is not None and (baseline - lvef >= settings.lvef_drop or lvef < _SEVERE_LVEF <= baseline):
        yield _Sign(time, f"LVEF fell from {baseline:.3g}% to {lvef:.3g}% on {on(time)}.", urgency)
    elif not before(starts[0]) and (baseline is None or baseline < settings.lvef_floor):
        words = f"LVEF was {lvef:.3g}% on {on(time)}, and no LVEF from before treatment was found."
        yield _Sign(time, words, urgency)


def _lowest_each_day(chart: Chart) -> list[tuple[float, float]]:
    """One study often reports an LVEF by each of several methods."""
    days: dict[float, tuple[float, float]] = {}
    for fact in chart.facts("lvef"):
        if fact.value is not None and fact.time != UNDATED:
            day = fact.time // 1
            days[day] = fact.time, min(fact.value, days[day][1] if day in days else fact.value)
    return list(days.values())


def _raised_troponin(chart: Chart, settings: WorklistSettings) -> Iterator[_Sign]:
    results = [fact for fact in chart.facts("troponin") if fact.text and fact.time != UNDATED]
    raised = next((fact for fact in reversed(results) if fact.text == "raised"), None)
    if raised is None or results[-1].time >= _day_end(raised.time):
        return
    window = settings.troponin_months * MONTH
    given = (course for concept in CARDIOTOXIC for course in courses(chart, concept))
    if any(_day_end(course.start) <= raised.time <= course.end + window for course in given):
        amount = "" if raised.value is None else f" ({raised.value:g} ng/L)"
        yield _Sign(raised.time, f"Troponin was raised{amount} on {on(raised.time)}.", 1)


def _day_end(time: float) -> float:
    return time if time == UNDATED else time // 1 + 1
