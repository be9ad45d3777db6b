"""Who gets an amenorrhea risk, and her inputs as they stood when chemotherapy began or before."""

from collections.abc import Sequence
from math import floor, inf

import pyarrow as pa

from oncorisk.core.days import MONTH, YEAR, date_of
from oncorisk.core.schemas import Status
from oncorisk.core.settings import Settings
from oncorisk.features.chart import Chart, Fact, per_chart
from oncorisk.features.contract import Exclusion, count_known
from oncorisk.features.menses import amenorrhea_at, has_recent_assessment, not_premenopausal
from oncorisk.features.treatment import ORDER_LAPSES_DAYS, body_surface, courses, planned
from oncorisk.features.tumour import diagnosed_at, is_invasive

VERSION = 1
OUTCOMES = ("amenorrhea",)
HORIZONS = (12,)
LABELLED_MONTHS = (12, 24, 36, 48, 60)

_CODING_LAG_DAYS = 60  # the diagnosis may be coded only after treatment has begun
_TESTS = ("amh", "fsh", "lh", "estradiol", "antral_follicles", "bmi")  # each counts for a year
_AGENTS = ("anthracycline", "cyclophosphamide", "methotrexate", "fluorouracil", "taxane", "platinum")
_BESIDE_CHEMOTHERAPY = ("gnrh_agonist", "trastuzumab", "tamoxifen", "radiation")
# An order names the drugs but seldom the cycles, and those given later must not be read.
_USUAL_CYCLES = {"AC": 4, "FAC": 6, "CMF": 6, "AC then CMF": 7}

INPUTS = (
    *("age", *_TESTS, "parity", "smoking", "brca1", "brca2", "contraception"),
    *(*_AGENTS, "ac_cmf_cycles", "cyclophosphamide_dose", *_BESIDE_CHEMOTHERAPY),
)
_INPUT_SCHEMA = pa.schema(
    [
        *((name, pa.float64()) for name in INPUTS),
        *((f"{name}_date", pa.date32()) for name in _TESTS),
        ("regimen", pa.string()),
        ("menses_presumed", pa.bool_()),
    ]
)
_EXAMPLE_SCHEMA = pa.schema(
    [
        *((name, pa.string()) for name in ("source", "patient_id", "site", "race")),
        *_INPUT_SCHEMA,
        *((f"amenorrhea_{months}", pa.float64()) for months in LABELLED_MONTHS),
    ]
)


def exclusion(chart: Chart, outcome: str) -> Exclusion | None:
    excluded = _never_eligible(chart)
    # A gap in her chart is not worth reporting once her time for a score has passed.
    return (
        excluded if excluded and excluded.status == Status.NOT_ELIGIBLE else _out_of_time(chart) or excluded
    )


def inputs(charts: Sequence[Chart], settings: Settings) -> pa.Table:
    return pa.Table.from_pylist([_inputs(chart) for chart in charts], _INPUT_SCHEMA)


def known_inputs(inputs: pa.Table) -> dict[str, int]:
    return count_known(inputs, INPUTS)


def examples(charts: Sequence[Chart], settings: Settings) -> pa.Table:
    rows = []
    for chart in charts:
        if (start := _start(chart)) is None or _never_eligible(chart):
            continue
        labels = {months: amenorrhea_at(chart, start + months * MONTH) for months in LABELLED_MONTHS}
        known = {
            f"amenorrhea_{months}": float(label) for months, label in labels.items() if label is not None
        }
        if known:
            who = {name: getattr(chart.patient, name) for name in ("source", "patient_id", "site", "race")}
            rows.append(who | _inputs(chart) | known)
    return pa.Table.from_pylist(rows, _EXAMPLE_SCHEMA)


def scoring_time(chart: Chart) -> float | None:
    """The end of her first day of chemotherapy."""
    start = _start(chart)
    return None if start is None else floor(start) + 1


def observed(chart: Chart, outcome: str, scored_at: float) -> tuple[float, int] | None:
    """The outcome as a time and an event. It counts from her chemotherapy, whenever she was scored."""
    start = _start(chart)
    label = None if start is None else amenorrhea_at(chart, start + HORIZONS[0] * MONTH)
    return None if label is None else (0.0, 1) if label else (inf, 0)


@per_chart
def _start(chart: Chart) -> float | None:
    """When her first chemotherapy for this cancer began."""
    if (diagnosed := diagnosed_at(chart)) is None:
        return None
    starts = (course.start for course in courses(chart, "chemotherapy"))
    return next((start for start in starts if start >= diagnosed - _CODING_LAG_DAYS), None)


@per_chart
def _before_treatment(chart: Chart) -> Chart:
    start = _start(chart)
    return chart if start is None else chart.at(start)


def _never_eligible(chart: Chart) -> Exclusion | None:
    if chart.patient.sex == "male":
        return Exclusion(Status.NOT_ELIGIBLE, "The model is for premenopausal women.")
    if diagnosed_at(chart) is None:
        return Exclusion(Status.NOT_ELIGIBLE, "No dated diagnosis of breast cancer was found.")
    before = _before_treatment(chart)
    if (age := before.age()) is None:
        return Exclusion(Status.INSUFFICIENT_DATA, "No birth date was found.")
    if age < 18:
        return Exclusion(Status.NOT_ELIGIBLE, "The model is for adults.")
    if excluded := not_premenopausal(before, age):
        return excluded
    if chart.patient.sex != "female" and not has_recent_assessment(before):
        return Exclusion(Status.INSUFFICIENT_DATA, "Neither female sex nor a menstrual status was found.")
    return None


def _out_of_time(chart: Chart) -> Exclusion | None:
    start, diagnosed = _start(chart), diagnosed_at(chart)
    if start is not None:
        over = chart.now > start + HORIZONS[0] * MONTH
        return Exclusion(Status.NOT_ELIGIBLE, "Chemotherapy started over a year ago.") if over else None
    if planned(chart, "chemotherapy"):
        return None
    if not is_invasive(chart):
        return Exclusion(Status.NOT_ELIGIBLE, "Her disease is in situ, and no chemotherapy is planned.")
    if diagnosed is not None and chart.now > diagnosed + YEAR:
        return Exclusion(Status.NOT_ELIGIBLE, "No chemotherapy was found within a year of diagnosis.")
    return None


def _inputs(chart: Chart) -> dict[str, object]:
    before = _before_treatment(chart)
    smoking = next((fact.text for fact in reversed(before.facts("smoking")) if fact.text), None)
    row: dict[str, object] = {
        "age": before.age(),
        "parity": before.value("parity"),
        "smoking": None if smoking is None else float(smoking == "current"),
        # Charts record carriers and seldom negative tests, so these mean "known to be".
        "brca1": float(before.has("brca1")),
        "brca2": float(before.has("brca2")),
        "contraception": float(bool(_recent(before, "contraception", before.now - YEAR))),
        "menses_presumed": not has_recent_assessment(before),
    }
    for name in _TESTS:
        if (value := before.value(name, within=YEAR)) is not None:
            newest = next(fact for fact in reversed(before.facts(name)) if fact.value is not None)
            row |= {name: value, f"{name}_date": date_of(newest.time)}
    return row | _regimen(chart.at(scoring_time(chart) or chart.now), before.now - ORDER_LAPSES_DAYS)


def _regimen(chart: Chart, since: float) -> dict[str, object]:
    """What was ordered, or given on the first day. With no drug named, the regimen is unknown."""
    agents = {name for name in _AGENTS if _recent(chart, name, since)}
    beside = {name: 1.0 for name in _BESIDE_CHEMOTHERAPY if _recent(chart, name, since)}
    if not {"cyclophosphamide", "fluorouracil"} <= agents:
        agents.discard("methotrexate")  # outside CMF it is for something else, such as arthritis
    if not agents:
        return dict(beside)
    if "methotrexate" in agents:
        cycles = _USUAL_CYCLES["AC then CMF" if "anthracycline" in agents else "CMF"]
    elif "anthracycline" in agents:
        cycles = _USUAL_CYCLES["FAC" if "fluorouracil" in agents else "AC"]
    else:
        cycles = 0
    return {
        **{name: float(name in agents) for name in _AGENTS},
        **{name: beside.get(name, 0.0) for name in _BESIDE_CHEMOTHERAPY},
        "ac_cmf_cycles": float(cycles),
        "cyclophosphamide_dose": _dose(chart, since) if "cyclophosphamide" in agents else 0.0,
        "regimen": " + ".join(name for name in _AGENTS if name in agents),
    }


def _dose(chart: Chart, since: float) -> float | None:
    """One cycle's cyclophosphamide in mg/m2."""
    dose = next((fact for fact in reversed(_recent(chart, "cyclophosphamide", since)) if fact.value), None)
    if dose is None or dose.unit == "mg/m2":
        return dose.value if dose else None
    area = body_surface(chart.value("weight", within=YEAR), chart.value("height"))
    return dose.value / area if dose.value and area else None


def _recent(chart: Chart, concept: str, since: float) -> list[Fact]:
    return [fact for fact in chart.entries(concept) if (fact.end or fact.time) >= since]
