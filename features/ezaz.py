"""Inputs of the Ezaz score, taken at the start of trastuzumab."""

from collections.abc import Sequence

import pyarrow as pa

from oncorisk.core.schemas import Status
from oncorisk.core.settings import Settings
from oncorisk.features.baseline import at_start, has_diabetes, has_hypertension, therapy_start
from oncorisk.features.chart import Chart
from oncorisk.features.contract import Exclusion, count_known
from oncorisk.features.treatment import doses, planned

VERSION = 1
OUTCOMES = ("chf_or_cm",)
HORIZONS = (36,)
_YOUNGEST = 67
# Adjuvant chemotherapy comes before trastuzumab or starts with it.
_DAYS_BEFORE, _DAYS_AFTER = 270, 30
_DIAGNOSES = {
    "coronary_disease": ("cad", "mi", "revascularisation"),
    "atrial_fibrillation": ("atrial_fibrillation",),
    "renal_failure": ("renal_failure",),
}
_SCHEMA = pa.schema(
    (name, pa.bool_())
    for name in ("chemotherapy", "age_80", "age_75", "diabetes", "hypertension", *_DIAGNOSES)
)


def exclusion(chart: Chart, outcome: str) -> Exclusion | None:
    start = therapy_start(chart, "trastuzumab")
    if start is None:
        return Exclusion(Status.NOT_ELIGIBLE, "No trastuzumab is planned or was given.")
    age = chart.age(start)
    if age is None:
        return Exclusion(Status.INSUFFICIENT_DATA, "No date of birth was found.")
    if age < _YOUNGEST:
        return Exclusion(
            Status.NOT_ELIGIBLE, f"The score is for those who start trastuzumab at {_YOUNGEST} or over."
        )
    if chart.has("chf", "cm"):
        return Exclusion(Status.ALREADY_DIAGNOSED, "Heart failure or cardiomyopathy is already in the chart.")
    return None


def inputs(charts: Sequence[Chart], settings: Settings) -> pa.Table:
    return pa.Table.from_pylist([_factors(chart) for chart in charts], _SCHEMA)


def known_inputs(inputs: pa.Table) -> dict[str, int]:
    return count_known(inputs, _SCHEMA.names)


def _factors(chart: Chart) -> dict[str, bool | None]:
    start = therapy_start(chart, "trastuzumab") or chart.now
    then, age = at_start(chart, start), chart.age(start) or 0
    return {
        "chemotherapy": _has_chemotherapy(chart, start),
        "age_80": age >= 80,
        "age_75": 75 <= age < 80,
        "diabetes": has_diabetes(then),
        "hypertension": has_hypertension(then),
        **{name: then.has(*concepts) for name, concepts in _DIAGNOSES.items()},
    }


def _has_chemotherapy(chart: Chart, start: float) -> bool | None:
    if any(-_DAYS_BEFORE <= dose.time - start <= _DAYS_AFTER for dose in doses(chart, "chemotherapy")):
        return True
    if chart.now - start > _DAYS_AFTER:
        return False
    return True if planned(chart, "chemotherapy") else None
