"""The prognosis manifold as an estimator: a risk, a place on the map, and matched curves."""

from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_array, check_consistent_length, check_is_fitted, validate_data

from oncorisk.jobs.notebook.conventions import (
    as_library_call,
    column_names,
    index_of,
    labelled_columns,
    seed_of,
    yes_or_no,
)
from oncorisk.jobs.study_survival import MOST_PATIENTS, MOST_PREDICTORS
from oncorisk.models.evaluation.labels import Labels
from oncorisk.models.evaluation.metrics import auc
from oncorisk.models.prognosis.cohort import Cohort, blocks, in_blocks
from oncorisk.models.prognosis.explanation import ARM_NAMES, describe_matches

_AXES = ("map_x", "map_y", "map_z")
_CURVE = ("time", "survival", "low", "high")


class PrognosisManifold(TransformerMixin, BaseEstimator):
    """Mortality by `horizon`, a 3-D PaCMAP map, and each patient's treated and untreated neighbours.

    X holds numbers and NaN. y has two columns: the time to death or last contact, in the horizon's unit,
    and 1 for a death. A fitted estimator holds its training patients' rows, so it is patient data.
    """

    def __init__(self, *, horizon: float = 60, random_state: Any = 0) -> None:
        self.horizon, self.random_state = horizon, random_state

    @as_library_call()
    def fit(self, X: Any, y: Any, treated: Any = None) -> Self:
        """`treated` is 1, 0 or NaN for each row. It affects no risk, and without it nothing is compared."""
        from oncorisk.models.prognosis.fitting import fit_manifold
        from oncorisk.models.prognosis.study import shortfall

        check_scalar(self.horizon, "horizon", Real, min_val=0, include_boundaries="neither")
        values, (time, died) = self._values(X, reset=True), _follow_up(y)
        treated = np.full(len(values), np.nan) if treated is None else yes_or_no(treated, "treated").ravel()
        check_consistent_length(values, time, treated)
        if len(values) > MOST_PATIENTS or values.shape[1] > MOST_PREDICTORS:
            raise ValueError(f"X may have at most {MOST_PATIENTS:,} rows and {MOST_PREDICTORS} columns.")
        cohort = Cohort(tuple(column_names(self)), values, time, died, treated, self.horizon)
        if reason := shortfall(cohort):
            raise ValueError(reason)
        self._manifold, self.horizon_ = fit_manifold(cohort, seed_of(self.random_state)), self.horizon
        clusters = self._manifold.clusters
        self.clusters_ = pd.DataFrame(
            np.hstack([clusters.risk, clusters.hazard_ratio]),
            pd.RangeIndex(1, len(clusters.patients) + 1, name="cluster"),
            [f"{name}{end}" for name in ("risk", "hazard_ratio") for end in ("", "_low", "_high")],
        ).assign(patients=clusters.patients)
        return self

    def predict(self, X: Any) -> np.ndarray:
        """The risk of death by the horizon."""
        values = self._values(X)
        return in_blocks(self._manifold.ensemble, self._manifold.scaling(values)[0])

    def score(self, X: Any, y: Any) -> float:
        """The AUC at the horizon, weighted for censoring."""
        risk, (time, died) = self.predict(X), _follow_up(y)
        check_consistent_length(risk, time)
        return auc(Labels.at_horizon(time, died, self.horizon_), risk)

    def transform(self, X: Any) -> np.ndarray:
        """Each row's place on the map."""
        values, fitted = self._values(X), self._manifold
        return in_blocks(fitted.arms.embedding.place, fitted.profile(fitted.scaling(values)[0]))

    def describe(self, X: Any) -> pd.DataFrame:
        """Each row's risk with its 95% interval, her cluster, and how her matched neighbours compare."""
        parts = [self._described(block) for block in blocks(self._values(X))]
        table = pd.concat(parts, ignore_index=True)
        return table if (index := index_of(X)) is None else table.set_axis(index)

    def matched_curves(self, X: Any) -> pd.DataFrame:
        """A row for each step of each arm's Kaplan-Meier curve. `row` is her index, or position, in X.

        A patient whose comparison is withheld has no rows, and `describe` says why.
        """
        values, fitted = self._values(X), self._manifold
        compared = (
            each
            for block in blocks(values)
            for each in describe_matches(fitted.locate(block).matches, fitted.arms, self.horizon_)
        )
        rows = range(len(values)) if (index := index_of(X)) is None else index
        steps = [
            (row, arm, *step)
            for row, matched in zip(rows, compared, strict=True)
            if not matched["withheld"]
            for arm in ARM_NAMES
            for step in zip(*(matched[arm][name] for name in _CURVE), strict=True)
        ]
        return pd.DataFrame(steps, columns=["row", "arm", *_CURVE])

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return np.array(_AXES, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.target_tags.required = True
        return tags

    def _values(self, X: Any, *, reset: bool = False) -> np.ndarray:
        if not reset:
            check_is_fitted(self, "clusters_")
        if labels := labelled_columns(X):
            raise ValueError(
                f"{X.columns[labels[0]]} is not numeric; encode it first, as with OneHotEncoder."
            )
        return validate_data(self, X, reset=reset, dtype=float, ensure_all_finite="allow-nan")

    def _described(self, values: np.ndarray) -> pd.DataFrame:
        placed, scaled = self._manifold.locate(values), self._manifold.scaling(values)
        risks = pd.DataFrame(
            self._manifold.ensemble.interval(*scaled), columns=["risk", "risk_low", "risk_high"]
        )
        matches = placed.matches
        return risks.assign(
            cluster=placed.cluster + 1,
            unlike_anyone=placed.unusual.any(axis=1),
            withheld=[reason and reason.value for reason in matches.withheld],
            mixing_p=matches.mixing_p,
            difference_p=np.where(matches.shown, matches.curves.p_value, np.nan),
        )


def _follow_up(y: Any) -> tuple[np.ndarray, np.ndarray]:
    if np.shape(y)[1:] != (2,):
        raise ValueError("y must have two columns: the time to death or last contact, and 1 for a death.")
    time, died = check_array(y, dtype=float, input_name="y").T
    if (time < 0).any():
        raise ValueError("The first column of y is a time, and cannot be negative.")
    return time, yes_or_no(died, "The second column of y") == 1
