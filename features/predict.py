"""Inputs of PREDICT Breast: the tumour at diagnosis and surgery, and the first treatment."""

from collections.abc import Sequence

import pyarrow as pa

from oncorisk.core.days import YEAR
from oncorisk.core.schemas import Status
from oncorisk.core.settings import Settings
from oncorisk.features.chart import Chart
from oncorisk.features.contract import Exclusion, count_known
from oncorisk.features.treatment import doses, planned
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
HORIZONS = (60, 120)
_AGES = (25, 85)
_TUMOUR = ("age", "size_mm", "nodes_positive", "grade", "er", "her2", "ki67")
_TREATMENTS = ("chemotherapy", "endocrine", "trastuzumab", "bisphosphonate")
_SCHEMA = pa.schema(
    [*((name, pa.float64()) for name in (*_TUMOUR, *_TREATMENTS)), ("t", pa.string()), ("n", pa.string())]
)
# Surgery and its pathology report come within this time, even after neoadjuvant therapy.
_WORK_UP_DAYS = 270
_POSITIVE = {"positive": 1.0, "negative": 0.0}


def exclusion(chart: Chart, outcome: str) -> Exclusion | None:
    if chart.patient.sex == "male":
        return Exclusion(Status.NOT_ELIGIBLE, "PREDICT is for women.")
    if not is_invasive(chart):
        return Exclusion(Status.NOT_ELIGIBLE, "No diagnosis of invasive breast cancer was found.")
    if is_metastatic(chart):
        return Exclusion(Status.NOT_ELIGIBLE, "PREDICT is not for metastatic disease.")
    diagnosed = diagnosed_at(chart)
    age = None if diagnosed is None else chart.age(diagnosed)
    if diagnosed is None or age is None or chart.patient.sex is None:
        return Exclusion(
            Status.INSUFFICIENT_DATA, "The sex, date of birth or date of diagnosis was not found."
        )
    if not _AGES[0] <= int(age) <= _AGES[1]:
        return Exclusion(Status.NOT_ELIGIBLE, f"PREDICT is for ages {_AGES[0]} to {_AGES[1]} at diagnosis.")
    return None


def inputs(charts: Sequence[Chart], settings: Settings) -> pa.Table:
    return pa.Table.from_pylist([_inputs(chart) for chart in charts], _SCHEMA)


def known_inputs(inputs: pa.Table) -> dict[str, int]:
    return count_known(inputs, _TUMOUR)


def _inputs(chart: Chart) -> dict[str, float | str | None]:
    diagnosed = diagnosed_at(chart) or chart.now
    first_year = chart.at(diagnosed + YEAR)
    then = chart.happened_before(diagnosed + _WORK_UP_DAYS)
    grade, ki67 = category(then, "grade"), then.value("ki67")

    def given(concept: str) -> bool:
        started = any(dose.time >= diagnosed - CODED_LATE_DAYS for dose in doses(first_year, concept))
        return started or (first_year is chart and planned(chart, concept) is not None)

    return {
        "age": chart.age(diagnosed),
        # A size of nothing is a complete response to neoadjuvant therapy, not the tumour's size.
        "size_mm": largest(then, "tumor_size") or None,
        "nodes_positive": positive_nodes(then),
        "t": category(then, "t"),
        "n": category(then, "n"),
        "grade": float(grade) if grade else None,
        "er": _POSITIVE.get(category(then, "er") or ""),
        "her2": _POSITIVE.get(category(then, "her2") or ""),
        "ki67": None if ki67 is None else float(ki67 > 10),
        # The tool's third generation is a regimen with a taxane.
        "chemotherapy": 3.0 if given("taxane") else 2.0 if given("chemotherapy") else 0.0,
        "endocrine": float(given("endocrine_therapy")),
        "trastuzumab": float(given("trastuzumab")),
        # It helps only after the menopause.
        "bisphosphonate": float(given("bisphosphonate") and _is_postmenopausal(first_year, diagnosed)),
    }


def _is_postmenopausal(chart: Chart, diagnosed: float) -> bool:
    said = any(fact.text == "postmenopausal" for fact in chart.facts("menstrual_status"))
    return said or chart.has("menopause", "gnrh_agonist") or (chart.age(diagnosed) or 0) >= 55
