"""Prognosis: who it is for, the paper's nine predictors at diagnosis and surgery, and survival."""

from collections.abc import Sequence

import pyarrow as pa

from oncorisk.core.days import MONTH
from oncorisk.core.schemas import Status
from oncorisk.core.settings import Settings
from oncorisk.features.chart import UNDATED, Chart, per_chart
from oncorisk.features.columns import from_rows
from oncorisk.features.contract import Exclusion, count_known
from oncorisk.features.treatment import doses
from oncorisk.features.tumour import (
    CODED_LATE_DAYS,
    category,
    diagnosed_at,
    is_invasive,
    is_metastatic,
    largest,
    positive_nodes,
)

VERSION = 1
OUTCOMES = ("death",)
HORIZONS = (60,)

YOUNGEST = 70
# Adjuvant treatment is settled within six months. The model's matched curves start from the same landmark.
_LANDMARK_DAYS = 6 * MONTH
_PATHOLOGY_DAYS = 60  # from surgery until its report is surely in
_BASELINE_DAYS = 365

_MEASURED = ("hemoglobin", "lymphocytes", "bmi")
_COMORBIDITIES = ("diabetes", "chf", "cad", "mi", "copd", "dementia")
# Signs that the feed covers her general health, without which a missing diagnosis says nothing.
_GENERAL_CARE = (*_MEASURED, "sbp", "creatinine", "hypertension", "dyslipidemia")

_PREDICTORS = (
    "age",
    "size_mm",
    "high_grade",
    "nodes_positive",
    "hormone_receptor",
    *_MEASURED,
    "comorbidity",
)
INPUTS = pa.schema([(name, pa.float64()) for name in _PREDICTORS])
EXAMPLES = pa.schema(
    [
        *((name, pa.string()) for name in ("source", "patient_id", "race", "site")),
        ("diagnosed", pa.float64()),
        ("months", pa.float64()),
        ("died", pa.bool_()),
        ("death_undated", pa.bool_()),
        ("chemotherapy", pa.bool_()),
        *INPUTS,
    ]
)


def exclusion(chart: Chart, outcome: str) -> Exclusion | None:
    diagnosed = diagnosed_at(chart)
    age = None if diagnosed is None else chart.age(diagnosed)
    oldest_possible = chart.age() if age is None else age
    if chart.patient.sex == "male":
        return Exclusion(Status.NOT_ELIGIBLE, "The model is for women.")
    if oldest_possible is not None and oldest_possible < YOUNGEST:
        return Exclusion(Status.NOT_ELIGIBLE, f"Under {YOUNGEST} at diagnosis.")
    if not is_invasive(chart):
        found = "in-situ disease" if chart.has("breast_cancer_in_situ") else "a history of breast cancer"
        return Exclusion(Status.NOT_ELIGIBLE, f"The chart shows only {found}.")
    if is_metastatic(chart):
        return Exclusion(Status.NOT_ELIGIBLE, "The cancer is metastatic.")
    if category(chart, "her2") == "positive" or chart.has("her2_therapy"):
        return Exclusion(Status.NOT_ELIGIBLE, "The cancer is HER2-positive, or was treated as such.")
    if diagnosed is not None and chart.now - diagnosed > HORIZONS[0] * MONTH:
        return Exclusion(Status.NOT_ELIGIBLE, "Diagnosed more than five years ago.")
    if age is None:
        unknown = "diagnosis" if diagnosed is None else "birth"
        return Exclusion(Status.INSUFFICIENT_DATA, f"The chart gives no date of {unknown}.")
    if chart.patient.sex != "female":
        return Exclusion(Status.INSUFFICIENT_DATA, "The model is for women, and the chart does not say.")
    return None


def inputs(charts: Sequence[Chart], settings: Settings) -> pa.Table:
    return from_rows([_predictors(chart) for chart in charts], INPUTS)


def known_inputs(inputs: pa.Table) -> dict[str, int]:
    return count_known(inputs, _PREDICTORS)


def examples(charts: Sequence[Chart], settings: Settings) -> pa.Table:
    """Each woman as her chart stood after surgery: a later metastasis is part of her outcome.

    One whose diagnosis reached the chart only afterwards is left out. She is there because she lived.
    """
    rows = []
    for chart in charts:
        taken = scoring_time(chart)
        if taken is None or exclusion(then := chart.at(taken), "death"):
            continue
        if (followed := observed(chart, "death", taken)) is None:
            continue
        patient, diagnosed, death = chart.patient, _diagnosis(chart), chart.last("death")
        treated = any(
            -CODED_LATE_DAYS <= dose.time - diagnosed <= _LANDMARK_DAYS
            for dose in doses(chart, "chemotherapy")
        )
        outcome = (followed[0], bool(followed[1]), death is not None and death.time == UNDATED, treated)
        who = (patient.source, patient.patient_id, patient.race, patient.site)
        rows.append((*who, diagnosed, *outcome, *_predictors(then)))
    return from_rows(rows, EXAMPLES)


@per_chart
def scoring_time(chart: Chart) -> float | None:
    """When her inputs are complete: soon after surgery, or six months on if she has had none by then."""
    if (diagnosed := diagnosed_at(chart)) is None:
        return None
    operations = [
        fact.time
        for concept in ("mastectomy", "lumpectomy")
        for fact in chart.facts(concept)
        if -CODED_LATE_DAYS <= fact.time - diagnosed < _LANDMARK_DAYS
    ]
    return min(operations) + _PATHOLOGY_DAYS if operations else diagnosed + _LANDMARK_DAYS


def observed(chart: Chart, outcome: str, scored_at: float) -> tuple[float, int] | None:
    """Months from diagnosis to death or last contact. A death with no date is taken at her last contact."""
    if (diagnosed := diagnosed_at(chart)) is None:
        return None
    death = next((fact.time for fact in chart.facts("death") if fact.time != UNDATED), None)
    months = ((chart.last_seen if death is None else death) - diagnosed) / MONTH
    return (max(months, 0.0), int(chart.has("death"))) if months > -1 / MONTH else None


def _diagnosis(chart: Chart) -> float:
    diagnosed = diagnosed_at(chart)
    assert diagnosed is not None, "exclusion() lets through only dated diagnoses"
    return diagnosed


def _predictors(chart: Chart) -> tuple[float | None, ...]:
    diagnosed, taken = _diagnosis(chart), scoring_time(chart) or chart.now
    then = chart.happened_before(taken)
    grade = category(then, "grade")
    receptors = {category(then, "er"), category(then, "pr")}
    # Chemotherapy lowers the counts, so only what was measured before it says how she was.
    infusions = (dose.time for dose in doses(chart, "chemotherapy") if dose.time >= diagnosed)
    untreated_until = next(infusions, taken)
    return (
        chart.age(diagnosed),
        largest(then, "tumor_size"),
        None if grade is None else float(grade == "3"),
        positive_nodes(then),
        1.0 if "positive" in receptors else 0.0 if receptors == {"negative"} else None,
        *(_nearest(then, concept, diagnosed, untreated_until) for concept in _MEASURED),
        1.0 if then.has(*_COMORBIDITIES) else 0.0 if then.has(*_GENERAL_CARE) else None,
    )


def _nearest(chart: Chart, concept: str, diagnosed: float, until: float) -> float | None:
    measured = [
        fact
        for fact in chart.facts(concept)
        if fact.value is not None and diagnosed - _BASELINE_DAYS <= fact.time <= until
    ]
    return min(measured, key=lambda fact: abs(fact.time - diagnosed)).value if measured else None
