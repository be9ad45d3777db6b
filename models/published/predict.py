"""PREDICT Breast v2.1: death from any cause after surgery for early invasive breast cancer."""

import json
from itertools import product
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import ArrayLike

from oncorisk.models.contract import PREDICTIONS

VERSION = "PREDICT Breast 2.1"
_YEARS = (5, 10)
_TREATMENTS = ("chemotherapy", "endocrine", "trastuzumab", "bisphosphonate")
# The tool cannot run without these. Each is tried at both ends, to bound the risk when it is unknown.
_BOUNDS = {"size_mm": (1.0, 100.0), "nodes_positive": (0.0, 20.0), "grade": (1.0, 3.0), "er": (0.0, 1.0)}
# A T or N category narrows the ends.
_BY_CATEGORY = {
    "size_mm": ("t", {"T1": (1.0, 20.0), "T2": (21.0, 50.0), "T3": (51.0, 100.0)}),
    "nodes_positive": ("n", {"N1": (1.0, 3.0), "N2": (4.0, 9.0), "N3": (10.0, 20.0)}),
}
# With more than one input wholly unknown, the range says nothing.
_MOST_UNKNOWN = 1
_LABELS = {
    "age": ("age", "years"),
    "size_mm": ("tumour size", "mm"),
    "nodes_positive": ("positive nodes", None),
    "grade": ("grade", None),
    "er": ("ER", None),
    "her2": ("HER2", None),
    "ki67": ("Ki-67", None),
}
# Drivers are measured against this patient.
_TYPICAL = {
    "age": 60.0,
    "size_mm": 20.0,
    "nodes_positive": 0.0,
    "grade": 2.0,
    "er": 1.0,
    "her2": 0.0,
    "ki67": 0.0,
}
# The tool has no bands. These are ours, on five-year mortality.
_BANDS = ((0.30, "very_high"), (0.15, "high"), (0.05, "moderate"), (0.0, "low"))


def mortality(
    years: float,
    *,
    age: ArrayLike,
    size_mm: ArrayLike,
    grade: ArrayLike,
    nodes_positive: ArrayLike,
    er: ArrayLike,
    her2: ArrayLike = np.nan,
    ki67: ArrayLike = np.nan,
    screen_detected: ArrayLike = np.nan,
    chemotherapy: ArrayLike = 0,
    endocrine: ArrayLike = 0,
    trastuzumab: ArrayLike = 0,
    bisphosphonate: ArrayLike = 0,
) -> np.ndarray:
    """The chance of death within `years`; NaN where one of the first five inputs is.

    Markers and treatments are 1 or 0, and NaN counts as unknown or not given. `chemotherapy` is its
    generation: 0, 2 or 3.
    """
    age, size, grade, nodes, er = (np.asarray(x, float) for x in (age, size_mm, grade, nodes_positive, er))
    a, s, k = age / 10, size / 100, (nodes + 1) / 10
    with np.errstate(divide="ignore", invalid="ignore"):
        er_positive = (
            34.53642 * (a**-2 - 0.0287449295)
            - 34.20342 * (a**-2 * np.log(a) - 0.0510121013)
            + 0.7530729 * (np.log(s) + 1.545233938)
            + 0.7060723 * (np.log(k) + 1.387566896)
            + 0.746655 * grade
            - 0.22763366 * np.nan_to_num(np.asarray(screen_detected, float), nan=0.204)
            + _effect(ki67, 0.14904, -0.11333)
            + _effect(endocrine, -0.3857)
        )
        er_negative = (
            0.0089827 * (age - 56.3254902)
            + 2.093446 * (np.sqrt(s) - 0.5090456276)
            + 0.6260541 * (np.log(k) + 1.086916249)
            + 1.129091 * np.minimum(grade - 1, 1)
        )
    shared = (
        _effect(her2, 0.2413, -0.0762)
        + np.select([np.equal(chemotherapy, 2), np.equal(chemotherapy, 3)], [-0.248, -0.446])
        + _effect(trastuzumab, -0.3567) * np.equal(her2, 1)
        + _effect(bisphosphonate, -0.198)
    )
    root, log = np.sqrt(years), np.log(years)
    er_positive += 0.7424402 - 7.527762 / root - 1.812513 * log / root
    er_negative += -1.156036 + 0.4707332 / years**2 - 3.51355 / years
    breast = np.exp(np.select([er == 1, er == 0], [er_positive, er_negative], np.nan) + shared)
    other = np.exp(-6.052919 + 1.079863 * log + 0.3255321 * root + 0.0698252 * (a**2 - 34.23391957))
    return -np.expm1(-breast - other)


def _effect(marker: ArrayLike, present: float, absent: float = 0.0) -> np.ndarray:
    return np.select([np.equal(marker, 1), np.equal(marker, 0)], [present, absent])


def score(inputs: pa.Table) -> pa.Table:
    """With a required input unknown, `risk` is the lowest possible and `risk_high` the highest."""
    patients = inputs.to_pylist()
    known = {name: inputs[name].to_numpy().astype(float) for name in (*_LABELS, *_TREATMENTS)}
    ends = {name: np.array([_ends(each, name) for each in patients]).reshape(-1, 2).T for name in _BOUNDS}
    corners = [known | dict(zip(ends, corner, strict=True)) for corner in product(*ends.values())]
    risks = np.array([[mortality(years, **corner) for corner in corners] for years in _YEARS])
    low, high = risks.min(axis=1).T.tolist(), risks.max(axis=1).T.tolist()
    # An input's effect is taken with the unknown ones as typical as they can be.
    filled = known | {name: np.clip(_TYPICAL[name], *ends[name]) for name in _BOUNDS}
    own = mortality(_YEARS[0], **filled)
    effects = {name: own - mortality(_YEARS[0], **filled | {name: usual}) for name, usual in _TYPICAL.items()}
    shown = {
        name: [
            rounded if exact else None
            for exact, rounded in zip(each.tolist(), each.round(4).tolist(), strict=True)
        ]
        for name, each in effects.items()
    }
    rows = [
        {"row": row, "outcome": "death", "horizon_months": 12 * years, **result}
        for row, patient in enumerate(patients)
        for years, result in zip(
            _YEARS,
            _results(patient, low[row], high[row], {name: shown[name][row] for name in shown}),
            strict=True,
        )
    ]
    return pa.Table.from_pylist(rows, PREDICTIONS)


def _ends(patient: dict[str, Any], name: str) -> tuple[float, float]:
    if patient[name] is not None:
        return patient[name], patient[name]
    category, ends = _BY_CATEGORY.get(name, (name, {}))
    return ends.get(patient[category], _BOUNDS[name])


def _results(
    patient: dict[str, Any], low: list[float], high: list[float], effects: dict[str, float | None]
) -> list[dict[str, Any]]:
    """One for each horizon."""
    missing = ", ".join(_LABELS[name][0] for name in _BOUNDS if patient[name] is None)
    if missing and sum(_ends(patient, name) == widest for name, widest in _BOUNDS.items()) > _MOST_UNKNOWN:
        return [{"status": "insufficient_data", "status_detail": f"Not found: {missing}."} for _ in _YEARS]
    shared = {
        "status": "scored",
        "status_detail": f"This is the lowest possible risk. Not found: {missing}." if missing else None,
        "band": next(name for least, name in _BANDS if low[0] >= least),
    }
    results: list[dict[str, Any]] = [
        {**shared, "risk": least, "risk_low": least, "risk_high": most}
        for least, most in zip(low, high, strict=True)
    ]
    results[-1]["explanation"] = _explain(patient, effects)
    return results


def _explain(patient: dict[str, Any], effects: dict[str, float | None]) -> str:
    drivers = [
        {
            "name": label,
            "value": ("negative", "positive")[int(value)] if name in ("er", "her2", "ki67") else round(value),
            "unit": unit,
            "date": None,
            "effect": effects[name],
        }
        for name, (label, unit) in _LABELS.items()
        if (value := patient[name]) is not None and effects[name] is not None
    ]
    given = [name.replace("endocrine", "endocrine therapy") for name in _TREATMENTS if patient[name]]
    return json.dumps(
        {
            "drivers": sorted(drivers, key=lambda driver: -abs(driver["effect"])),
            "missing": [label for name, (label, _) in _LABELS.items() if patient[name] is None],
            "notes": [
                f"Counted from surgery, with {', '.join(given) or 'no drug treatment'} as charted so far."
            ],
        }
    )
