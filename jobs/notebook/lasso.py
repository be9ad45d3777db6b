"""The amenorrhea paper's imputed, repeated Lasso as a classifier."""

from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_consistent_length, check_is_fitted, validate_data

from oncorisk.jobs.notebook.conventions import (
    as_library_call,
    column_names,
    labelled_columns,
    seed_of,
    two_classes,
)
from oncorisk.jobs.study_checks import MOST_LABELS
from oncorisk.jobs.study_lasso_inputs import MOST_SITES, MOST_VARIABLES
from oncorisk.models.amenorrhea.dataset import LEAST_KNOWN, Dataset, Feature, unusable, variable_names
from oncorisk.models.amenorrhea.imputer import Distance
from oncorisk.models.amenorrhea.rounds import ROUNDS, develop
from oncorisk.models.amenorrhea.study import require_events


class RepeatedLasso(ClassifierMixin, BaseEstimator):
    """KNN cross imputation, then the calibrated mean of many Lasso fits on random halves.

    X may hold NaN, and in a DataFrame also categories or text labels. With `select`, only the features that
    the paper's rule keeps are used. `distance` is "gower", "euclidean", or None for the one that better
    restores hidden cells. A fitted estimator holds training rows as donors, so it is patient data.
    """

    def __init__(
        self, *, select: bool = True, rounds: int = ROUNDS, distance: str | None = None, random_state: Any = 0
    ) -> None:
        self.select, self.rounds, self.distance, self.random_state = select, rounds, distance, random_state

    @as_library_call()
    def fit(self, X: Any, y: Any, sites: Any = None) -> Self:
        """`sites` names each row's hospital, which then gets an intercept that prediction leaves out."""
        check_scalar(self.rounds, "rounds", Integral, min_val=2)
        if self.distance not in (None, *Distance):
            raise ValueError(f"distance must be None or one of {', '.join(Distance)}.")
        self._levels = {at: _levels(X.iloc[:, at]) for at in labelled_columns(X)}
        values = self._values(X, reset=True)
        self.classes_, outcome = two_classes(y)
        check_consistent_length(values, outcome, sites)
        require_events(outcome, "the outcome")
        self._used, names = np.flatnonzero(~unusable(values)).tolist(), column_names(self)
        features = [Feature(names[at], list(self._levels.get(at, ()))) for at in self._used]
        sites = np.full(len(outcome), "all") if sites is None else np.asarray(sites).astype(str)
        _require_size(features, sites)

        data = Dataset(features, values[:, self._used], outcome, sites)
        distance = Distance(self.distance) if self.distance else None
        found = develop(data, distance=distance, seed=seed_of(self.random_state), rounds=self.rounds)
        self._imputer, self._model = found.imputer, found.paper if self.select else found.unselected
        columns, coefficients = self._model.linear
        self.coefficients_ = pd.Series(coefficients, ["intercept", *variable_names(features, columns)])
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        check_is_fitted(self, "coefficients_")
        values = self._values(X, reset=False)[:, self._used]
        risk = self._model.calibrator(self._model.linear.risk(self._imputer, values))
        return np.column_stack([1 - risk, risk])

    def predict(self, X: Any) -> np.ndarray:
        likelier = self.predict_proba(X).argmax(axis=1)
        return self.classes_[likelier]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan, tags.classifier_tags.multi_class = True, False
        return tags

    def _values(self, X: Any, *, reset: bool) -> np.ndarray:
        """A label becomes its position among the levels. One that training never saw is unknown."""
        if self._levels:
            validate_data(self, X, reset=reset, skip_check_array=True)
            X = pd.DataFrame(X, copy=True)
            for at, levels in self._levels.items():
                X.isetitem(at, X.iloc[:, at].astype(object).map(levels))
        return validate_data(self, X, reset=reset, dtype=float, ensure_all_finite="allow-nan")


def _levels(column: pd.Series) -> dict[Any, int]:
    """Each label's code. The commonest comes first, and is the reference."""
    counts = column.astype(object).value_counts().to_dict()
    if len(counts) > MOST_LABELS:
        raise ValueError(f"{column.name} has {len(counts)} labels, like an identifier or free text; drop it.")
    ordered = sorted(counts, key=lambda label: (-counts[label], str(label)))
    return {label: code for code, label in enumerate(ordered)}


def _require_size(features: list[Feature], sites: np.ndarray) -> None:
    if not features:
        raise ValueError(f"No column of X varies and has {LEAST_KNOWN} known values.")
    variables, site_count = sum(len(each.variables) for each in features), len(np.unique(sites))
    if variables > MOST_VARIABLES or site_count > MOST_SITES:
        raise ValueError(
            f"There are {variables} variables and {site_count} sites; "
            f"the limits are {MOST_VARIABLES} and {MOST_SITES}."
        )
