"""Who the cardiac model scores, what it reads, and the labelled examples that train it."""

import json
import math
import zlib
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core.concepts import HEART_DISEASES
from oncorisk.core.days import MONTH, YEAR
from oncorisk.core.schemas import Status
from oncorisk.core.settings import Settings
from oncorisk.features.cardiac_series import NAMES, descriptions, series_of
from oncorisk.features.chart import UNDATED, Chart, per_chart
from oncorisk.features.contract import Exclusion
from oncorisk.features.standing import inactivity
from oncorisk.features.tensors import SERIES
from oncorisk.features.treatment import doses
from oncorisk.features.tumour import diagnosed_at, is_invasive

VERSION = 1
OUTCOMES = HEART_DISEASES
HORIZONS = (12, 36, 60)

# One landmark falls in each of these spans of months since diagnosis.
_LANDMARK_SPANS = (0, 6, 18, 36, 60, 96, 144, 240)
_EARLIER = 6 * MONTH
_CENSORED, _EVENT, _DIED = 0, 1, 2
_UNKNOWN = (math.nan, _CENSORED)


class _Example(NamedTuple):
    seen: Chart  # as it stood at the prediction time
    follow_up: list[tuple[float, int]]  # for each outcome, the years followed and how that ended
    paper_cohort: bool


def exclusion(chart: Chart, outcome: str) -> Exclusion | None:
    if general := _exclusion_from_all(chart):
        return general
    if chart.has(outcome):
        return Exclusion(Status.ALREADY_DIAGNOSED, "This condition is already in her chart.")
    return None


def inputs(charts: Sequence[Chart], settings: Settings) -> pa.Table:
    """Her series now, and under `earlier_` as it stood six months ago: empty if she was not then eligible."""
    before = [chart.at(chart.now - _EARLIER) for chart in charts]
    eligible = [chart if _was_scored(chart, settings) else None for chart in before]
    use_race = settings.cardiac.use_race
    return pa.table(
        [
            pa.array([chart.now for chart in charts], pa.float64()),
            *series_of(charts, use_race=use_race),
            *series_of(eligible, use_race=use_race),
        ],
        names=["time", *SERIES.names, *(f"earlier_{name}" for name in SERIES.names)],
    )


def known_inputs(inputs: pa.Table) -> dict[str, int]:
    listed = inputs["variable"].combine_chunks()
    pairs = pa.table({"name": listed.flatten(), "row": pc.list_parent_indices(listed)})
    counted = pairs.group_by("name").aggregate([("row", "count_distinct")]).to_pydict()
    return dict.fromkeys(NAMES, 0) | dict(zip(counted["name"], counted["row_count_distinct"], strict=True))


def examples(charts: Sequence[Chart], settings: Settings) -> pa.Table:
    """A row for each landmark at which she would have been scored."""
    found = [
        _Example(seen, [_follow_up(chart, each, seen.now) for each in OUTCOMES], _in_paper_cohort(chart))
        for chart in charts
        for seen in map(chart.at, _landmarks(chart))
        if _was_scored(seen, settings)
    ]
    return _table(found, settings)


def anchored_examples(charts: Sequence[Chart], settings: Settings) -> pa.Table:
    """The paper's protocol: a case's series ends on the eve of her diagnosis, a control's with her chart.

    Nobody knows those dates at scoring time, so these rows measure optimism and never train a served model.
    """
    found = []
    for chart in filter(_in_paper_cohort, charts):
        firsts = [chart.first(outcome) for outcome in OUTCOMES]
        ends = [math.floor(first.time) if first else _followed_until(chart)[0] for first in firsts]
        for end in sorted(set(ends)):
            labels = [
                _UNKNOWN if own != end else (0.5, _EVENT) if first else (1.0, _CENSORED)
                for first, own in zip(firsts, ends, strict=True)
            ]
            found.append(_Example(chart.at(end), labels, True))
    return _table(found, settings)


def observed(chart: Chart, outcome: str, scored_at: float) -> tuple[float, int] | None:
    """The months from a prediction to the outcome, death or her last contact, and which it was."""
    first = chart.first(outcome)
    end, ending = _followed_until(chart)
    if first and first.time < scored_at:
        return None  # she had it already, whether or not the chart said so yet
    if first:
        end, ending = min(first.time, end), _EVENT
    return max(end - scored_at, 0.5) / MONTH, ending


def scoring_time(chart: Chart) -> float | None:
    """A past moment at which to compare two models: a year after diagnosis, if she was still followed."""
    diagnosis = diagnosed_at(chart)
    if diagnosis is None or _followed_until(chart)[0] <= diagnosis + YEAR:
        return None
    return diagnosis + YEAR


@per_chart
def _exclusion_from_all(chart: Chart) -> Exclusion | None:
    age = chart.age()
    if not is_invasive(chart):
        return Exclusion(Status.NOT_ELIGIBLE, "No diagnosis of invasive breast cancer was found.")
    if chart.patient.sex == "male":
        return Exclusion(Status.NOT_ELIGIBLE, "The model is trained on women; see the published scores.")
    if age is None:
        return Exclusion(Status.INSUFFICIENT_DATA, "No date of birth was found.")
    if age < 18:
        return Exclusion(Status.NOT_ELIGIBLE, "The model is for adults.")
    return None


def _was_scored(seen: Chart, settings: Settings) -> bool:
    """Not `absence`: a death with no date is visible at every landmark, and would bar her from training."""
    return not inactivity(seen, settings.worklist) and not _exclusion_from_all(seen)


def _landmarks(chart: Chart) -> Iterator[float]:
    """Times that depend on her id and her diagnosis date, and never on what became of her."""
    diagnosis = diagnosed_at(chart)
    if diagnosis is None:
        return
    end = _followed_until(chart)[0]
    for low, high in pairwise(_LANDMARK_SPANS):
        share = zlib.crc32(f"{low} {chart.patient.patient_id}".encode()) * 0.6180339887 % 1
        landmark = math.floor(diagnosis + (low + share * (high - low)) * MONTH) + 1
        if landmark < end:
            yield landmark


def _followed_until(chart: Chart) -> tuple[float, int]:
    """Silence after her last contact is not health, so follow-up ends there."""
    death = chart.first("death")
    if death is None:
        return chart.last_seen, _CENSORED
    return chart.last_seen if death.time == UNDATED else death.time, _DIED


def _follow_up(chart: Chart, outcome: str, landmark: float) -> tuple[float, int]:
    found = observed(chart, outcome, landmark)
    return (found[0] / 12, found[1]) if found else _UNKNOWN


def _in_paper_cohort(chart: Chart) -> bool:
    """Treated adult women followed for a year, with no earlier cancer or heart disease."""
    diagnosis = diagnosed_at(chart)
    if diagnosis is None or _exclusion_from_all(chart):
        return False
    earlier = chart.first("other_cancer", "breast_cancer_history", *OUTCOMES)
    treated = any(doses(chart, name) for name in ("anthracycline", "trastuzumab", "radiation"))
    followed = _followed_until(chart)[0] - diagnosis >= YEAR
    adult = (chart.age(diagnosis) or 0) >= 18
    return treated and followed and adult and not (earlier and earlier.time <= diagnosis)


def _table(found: list[_Example], settings: Settings) -> pa.Table:
    charts = [example.seen for example in found]
    columns = {
        name: pa.array([getattr(chart.patient, name) for chart in charts], pa.string())
        for name in ("source", "patient_id", "race", "site")
    }
    columns["time"] = pa.array([chart.now for chart in charts], pa.float64())
    columns["age"] = pa.array([chart.age() for chart in charts], pa.float64())
    columns["simulated"] = pa.array([chart.patient.simulated for chart in charts], pa.bool_())
    columns["paper_cohort"] = pa.array([example.paper_cohort for example in found], pa.bool_())
    columns |= zip(SERIES.names, series_of(charts, use_race=settings.cardiac.use_race), strict=True)
    for index, outcome in enumerate(OUTCOMES):
        columns[f"{outcome}_years"] = pa.array([each.follow_up[index][0] for each in found], pa.float64())
        columns[f"{outcome}_ending"] = pa.array([each.follow_up[index][1] for each in found], pa.int8())
    # Models import neither the concepts nor the settings, so what they need of both travels with the rows.
    about = {
        "variables": descriptions(),
        "outcomes": OUTCOMES,
        "horizons": HORIZONS,
        "recipe": settings.cardiac.model_dump(include={"hidden", "layers", "epochs"}),
    }
    return pa.table(columns, metadata={"cardiac": json.dumps(about)})
