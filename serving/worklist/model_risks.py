"""What the trained models add to the list: the cardiac-risk task, and the order of two others."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from oncorisk.core.concepts import CONCEPTS, HEART_DISEASES
from oncorisk.core.days import YEAR
from oncorisk.core.schemas import TASKS, Status
from oncorisk.core.settings.nightly import WorklistSettings
from oncorisk.features.chart import Chart
from oncorisk.features.treatment import courses
from oncorisk.features.tumour import diagnosed_at
from oncorisk.models.contract import HIGH_BANDS
from oncorisk.serving.worklist.task import CARDIOTOXIC, Task, listed

Row = dict[str, Any]

_CARDIAC_HORIZON = 36
_DAYS_TO_ACT = 30
_NORMAL_LVEF = 55  # a normal echo is no reason to reopen the task
# For each reason, the model and horizon that rank it, and what its risk is a risk of.
_RANKED_BY = {
    "fertility": ("amenorrhea", 12, "that periods have stopped a year after chemotherapy starts"),
    "geriatric_assessment": ("prognosis", 60, "of death from any cause within 5 years"),
}


def cardiac_risk_candidate(chart: Chart, tasks: list[Task]) -> Iterator[Task]:
    """The task that a high risk would raise. Someone already bound for cardiology needs none."""
    visit = chart.last("cardiology_visit")
    if visit and chart.now - visit.time <= YEAR:
        return
    if any(task.reason in ("cardiotoxicity", "cardiology_referral") for task in tasks):
        return
    firsts = [
        chart.first(concept)
        for concept in (*HEART_DISEASES, "hypertension", "diabetes", "atrial_fibrillation")
    ]
    news = [
        *(fact.time for fact in firsts if fact),
        *(fact.time for fact in chart.facts("lvef") if (fact.value or _NORMAL_LVEF) < _NORMAL_LVEF),
        *(course.start for concept in CARDIOTOXIC for course in courses(chart, concept)),
    ]
    yield Task(
        "cardiac_risk",
        episode="heart",
        action="Ask her clinician to review her heart risk factors and consider cardiology.",
        due=chart.now + _DAYS_TO_ACT,
        evidence="",
        evidence_time=max([diagnosed_at(chart) or 0.0, *news]),
    )


def finish_tasks(tasks: pa.Table, scores: pa.Table, settings: WorklistSettings) -> pa.Table:
    scored = scores.drop_columns("explanation").filter(pc.field("status") == Status.SCORED.value)
    alarming = _by_patient(scored, "cardiac", _CARDIAC_HORIZON, _alarming(settings))
    ranking = {
        reason: _by_patient(scored, model, horizon) for reason, (model, horizon, _) in _RANKED_BY.items()
    }
    rows = []
    for task in tasks.to_pylist():
        key, reason = (task["source"], task["patient_id"]), task["reason"]
        if reason == "cardiac_risk":
            if key in alarming:
                rows.append(_with_risks(task, alarming[key], _cardiac_words(alarming[key])))
        elif risks := ranking.get(reason, {}).get(key):
            words = f"Predicted chance {_RANKED_BY[reason][2]}: {risks[0]['risk']:.0%}."
            rows.append(_with_risks(task, risks, words))
        else:
            rows.append(task)
    return pa.Table.from_pylist(rows, TASKS)


def _alarming(settings: WorklistSettings) -> pc.Expression:
    risk, earlier = pc.field("risk"), pc.field("earlier_risk")
    risen = (risk >= earlier * 2) & (risk - earlier >= settings.risk_rise)
    return pc.field("band").isin(HIGH_BANDS) | risen


def _by_patient(
    scores: pa.Table, model: str, horizon: int, only: pc.Expression | None = None
) -> dict[tuple[str, str], list[Row]]:
    """Her rows, highest risk first."""
    chosen = (pc.field("model") == model) & (pc.field("horizon_months") == horizon)
    rows = scores.filter(chosen if only is None else chosen & only).sort_by([("risk", "descending")])
    grouped = defaultdict(list)
    for row in rows.to_pylist():
        grouped[row["source"], row["patient_id"]].append(row)
    return grouped


def _cardiac_words(risks: list[Row]) -> str:
    def one(row: Row) -> str:
        rose = row["earlier_risk"] is not None and row["risk"] >= 2 * row["earlier_risk"]
        since = f" (up from {row['earlier_risk']:.0%} six months ago)" if rose else ""
        return f"{CONCEPTS[row['outcome']].label} {row['risk']:.0%}{since}"

    each = listed([one(row) for row in risks])
    return f"Predicted 3-year risk: {each}. No cardiology visit found in the last year."


def _with_risks(task: Row, risks: list[Row], words: str) -> Row:
    synthetic = risks[0]["synthetic_model"]
    caveat = " The risk comes from a model trained on simulated patients." if synthetic else ""
    evidence = f"{task['evidence']} {words}{caveat}".strip()
    return task | {"urgency": risks[0]["risk"], "evidence": evidence, "synthetic_model": synthetic}
