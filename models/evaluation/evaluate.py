"""Everything that a card says of one set of held-out risks."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from oncorisk.models.evaluation import metrics
from oncorisk.models.evaluation.card import CROSS_VALIDATION, Evaluation, Subgroup, Workload
from oncorisk.models.evaluation.exhibits import Series
from oncorisk.models.evaluation.labels import Labels

FLAGGED_SHARES = (0.05, 0.1, 0.2)
_CURVE_POINTS = 60
_SUBGROUP_CASES = 5
_SUBGROUPS_SHOWN = 12


def evaluate(
    labels: Labels,
    risk: ArrayLike,
    *,
    outcome: str,
    model: str,
    design: str = CROSS_VALIDATION,
    horizon_months: float | None = None,
    served: bool = False,
    patients: ArrayLike | None = None,
    groups: Mapping[str, Any] | None = None,
) -> Evaluation:
    """`groups` gives each row's subgroup under each heading, such as age, race and site."""
    if not labels.both_classes:
        raise ValueError("an evaluation needs both cases and non-cases")
    risks = np.asarray(risk, dtype=float)
    owner = np.arange(len(risks)) if patients is None else np.unique(patients, return_inverse=True)[1]
    area = metrics.auc_interval(labels, risks, patients=owner)
    intercept, slope = metrics.calibration_line(labels, risks)
    ranking = metrics.Ranking(labels, risks)
    return Evaluation(
        outcome=outcome,
        model=model,
        design=design,
        horizon_months=horizon_months,
        served=served,
        patients=int(owner.max()) + 1,
        rows=len(labels),
        rows_known=int(labels.known.sum()),
        cases=labels.cases,
        observed=labels.rate,
        predicted=_mean_risk(labels, risks),
        auc=area.value,
        auc_low=area.low,
        auc_high=area.high,
        average_precision=metrics.average_precision(labels, risks),
        brier=metrics.brier(labels, risks),
        calibration_intercept=intercept,
        calibration_slope=None if np.isnan(slope) else slope,
        workloads=_workloads(ranking),
        subgroups=[
            subgroup
            for by, names in (groups or {}).items()
            for subgroup in _subgroups(by, names, labels, risks, owner)
        ],
        curves={**_ranked_curves(ranking), "calibration": _calibration(labels, risks)},
    )


def net_benefit(ranking: metrics.Ranking, thresholds: np.ndarray) -> np.ndarray:
    """Cases found per patient, less the false alarms priced at each threshold's odds."""
    cases, controls = (np.concatenate([[0], each]) for each in ranking.flagged())
    reached = np.searchsorted(-ranking.levels, -thresholds, side="right")
    return (cases[reached] - controls[reached] * thresholds / (1 - thresholds)) / (cases[-1] + controls[-1])


def _mean_risk(labels: Labels, risks: np.ndarray) -> float:
    labels, risks = metrics.known_rows(labels, risks)
    return float(np.average(risks, weights=labels.weight))


def _workloads(ranking: metrics.Ranking) -> list[Workload]:
    cases, controls = ranking.flagged()
    flagged = cases + controls
    return [
        Workload(
            threshold=float(ranking.levels[level]),
            flagged=float(flagged[level] / flagged[-1]),
            found=float(cases[level] / cases[-1]),
            flagged_per_case=float(flagged[level] / cases[level]) if cases[level] else None,
        )
        for level in np.unique(np.searchsorted(flagged / flagged[-1], FLAGGED_SHARES))
    ]


def _ranked_curves(ranking: metrics.Ranking) -> dict[str, Series]:
    cases, controls = ranking.flagged()
    recall, alarms = cases / cases[-1], controls / controls[-1]
    kept = np.unique(np.searchsorted((recall + alarms) / 2, np.linspace(0, 1, _CURVE_POINTS)))
    # Thresholds far above the outcome's rate flag almost nobody.
    highest = min(0.95, 4 * cases[-1] / (cases[-1] + controls[-1]))
    thresholds = np.linspace(0, highest, _CURVE_POINTS)
    return {
        "roc": _series("ROC", np.r_[0, recall[kept]], np.r_[0, alarms[kept]]),
        "precision_recall": _series("precision-recall", (cases / (cases + controls))[kept], recall[kept]),
        "net_benefit": _series("net benefit", net_benefit(ranking, thresholds), thresholds),
    }


def _calibration(labels: Labels, risks: np.ndarray) -> Series:
    _, predicted, observed, low, high = np.array(metrics.calibration_bins(labels, risks)).T
    return _series("calibration", observed, predicted, low, high)


def _series(name: str, *columns: np.ndarray) -> Series:
    return Series(name, *(np.round(column, 5).tolist() for column in columns))


def _subgroups(by: str, names: Any, labels: Labels, risks: np.ndarray, owner: np.ndarray) -> list[Subgroup]:
    """The largest subgroups. A heading under which everyone is alike says nothing, and is left out."""
    texts = np.array(["unknown" if name is None else str(name) for name in names])
    found, sizes = np.unique(texts[labels.known], return_counts=True)
    subgroups = []
    for name in sorted(found[np.argsort(-sizes, kind="stable")[:_SUBGROUPS_SHOWN]]) if len(found) > 1 else ():
        rows = texts == name
        part = labels[rows]
        area: tuple[float | None, float | None, float | None] = (None, None, None)
        if min(part.cases, part.known.sum() - part.cases) >= _SUBGROUP_CASES:
            area = metrics.auc_interval(part, risks[rows], patients=owner[rows])
        predicted = _mean_risk(part, risks[rows])
        subgroups.append(Subgroup(by, str(name), len(part), part.cases, part.rate, predicted, *area))
    return subgroups
