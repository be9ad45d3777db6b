"""LSTM-D as a classifier of patients' histories."""

import warnings
from numbers import Integral
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import Tags, check_scalar
from sklearn.utils.validation import check_consistent_length, check_is_fitted

from oncorisk.features.tensors import step_edges
from oncorisk.jobs import long_tables
from oncorisk.jobs.notebook.conventions import (
    as_library_call,
    require_columns,
    seed_of,
    two_classes,
    yes_or_no,
)
from oncorisk.models.cardiac.assessment import shortfalls
from oncorisk.models.cardiac.blend import Blend
from oncorisk.models.cardiac.committee import Plan, Split, convene, scaling_for
from oncorisk.models.cardiac.dataset import Dataset
from oncorisk.models.cardiac.encoding import Encoded
from oncorisk.models.cardiac.histories import Histories
from oncorisk.models.cardiac.labels import FollowUp
from oncorisk.models.cardiac.learners import recurrent
from oncorisk.models.cardiac.network.weights import Recipe

_LISTS = {"variable": pa.string(), "value": pa.float64(), "ago": pa.float64()}
_DEFAULT = Recipe()


@as_library_call()
def histories(events: pd.DataFrame, patients: pd.DataFrame) -> pd.DataFrame:
    """LSTMD's X: a row for each of `patients`, holding her events from strictly before her `prediction_day`.

    `events` has `patient_id`, `day`, `variable` and `value`. A warning counts the events that are left out.
    """
    require_columns(events, "events", long_tables.COLUMNS)
    require_columns(patients, "patients", ("patient_id", "prediction_day"))
    ids, days = pd.Index(patients["patient_id"]), _numbers(patients["prediction_day"])
    if ids.hasnans or not ids.is_unique or not np.isfinite(days).all():
        raise ValueError("patients needs one row for each patient_id, and a prediction_day in every row.")
    names = events["variable"].astype("string").astype("category").reset_index(drop=True)
    found = long_tables.event_rows(ids.get_indexer(events["patient_id"]), names, _numbers(events["value"]))
    found = long_tables.cut(
        found.assign(day=_numbers(events["day"])), days, ("events", "the patients table"), _warn
    )
    found = found.sort_values("row", kind="stable")
    starts = np.searchsorted(found["row"], np.arange(1, len(ids)))
    return patients[["patient_id"]].assign(
        **{name: np.split(found[name].to_numpy(), starts) for name in _LISTS}
    )


class LSTMD(ClassifierMixin, BaseEstimator):
    """The calibrated mean of five LSTM-D networks, each with its own fifth of the patients held out.

    X comes from `histories`. y is one outcome with two classes, or a column of 1, 0 and NaN for each of
    several outcomes, which then share one network.
    """

    def __init__(
        self,
        *,
        hidden: int = _DEFAULT.hidden,
        layers: int = _DEFAULT.layers,
        epochs: int = _DEFAULT.epochs,
        random_state: Any = 0,
    ) -> None:
        self.hidden, self.layers, self.epochs, self.random_state = hidden, layers, epochs, random_state

    @as_library_call()
    def fit(self, X: pd.DataFrame, y: Any) -> Self:
        least = {"hidden": 8, "layers": 1, "epochs": 1}
        sizes = {
            name: check_scalar(getattr(self, name), name, Integral, min_val=least[name]) for name in least
        }
        events, (outcomes, labels) = _events(X), self._outcomes(y)
        check_consistent_length(X, labels)
        self.variables_ = long_tables.common_variables(events, _warn)
        if not self.variables_:
            raise ValueError(f"X has no variable that {long_tables.LEAST_PATIENTS} patients have.")
        self._edges = step_edges(events["ago"].to_numpy())
        data = Dataset(
            {key: {"label": label} for key, label in self.variables_.items()},
            outcomes,
            (None,),
            self._histories(events, len(X)),
            FollowUp.binary(labels),
            np.unique(X["patient_id"].to_numpy(str), return_inverse=True)[1],
            Recipe(**sizes),
        )
        rows = np.flatnonzero(~np.isnan(labels).all(axis=1))
        for outcome, reason in shortfalls(data, rows).items():
            raise ValueError(f"{outcome}: {reason} Leave that column out of y.")

        split = Split.of(data, rows, rows[:0], seed_of(self.random_state))
        (committee,) = convene(data, [Plan("lstm_d", split, keep_weights=True)], map)
        self._shape = recurrent.architecture(data.recipe, len(data.variables), len(outcomes))
        self._scaling, self._weights = (
            scaling_for(data.histories, split, len(data.variables)),
            committee.weights,
        )
        counts = data.follow_up.take(rows).by_interval()
        self._calibrations = [
            Blend.fit(committee.held[:, [at]], counts.take((slice(None), at)), split.role[rows])
            for at in range(len(outcomes))
        ]
        return self

    def predict_proba(self, X: pd.DataFrame) -> np.ndarray:
        """A column for each class; or, with several outcomes, each outcome's risk."""
        check_is_fitted(self, "_calibrations")
        data = Encoded(self._histories(_events(X), len(X)), self._scaling)
        scores = recurrent.predict(self._shape, self._weights, data, np.arange(0))[0].mean(axis=0)
        risks = np.hstack(
            [each.risks(score) for each, score in zip(self._calibrations, scores.T, strict=True)]
        )
        return risks if len(self._calibrations) > 1 else np.hstack([1 - risks, risks])

    def predict(self, X: pd.DataFrame) -> np.ndarray:
        likely = (self.predict_proba(X) > 0.5).astype(int)
        return likely if len(self._calibrations) > 1 else self.classes_[likely[:, 1]]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.two_d_array = tags.classifier_tags.multi_class = False
        tags.classifier_tags.multi_label = True
        return tags

    def _outcomes(self, y: Any) -> tuple[tuple[str, ...], np.ndarray]:
        if np.ndim(y) == 2 and (count := np.shape(y)[1]) > 1:
            self.classes_ = np.arange(count)
            return tuple(map(str, getattr(y, "columns", range(count)))), yes_or_no(y, "y")
        self.classes_, outcome = two_classes(y)
        return ("y",), outcome[:, None]

    def _histories(self, events: pd.DataFrame, rows: int) -> Histories:
        keys = list(self.variables_)
        if len(events) and not events["key"].isin(keys).any():
            _warn(f"X has none of the model's variables, such as {keys[0]}.")
        return Histories.read(long_tables.series_table(events, keys, rows, self._edges), keys)


def _events(X: pd.DataFrame) -> pd.DataFrame:
    if not isinstance(X, pd.DataFrame) or not {"patient_id", *_LISTS} <= set(X) or X.empty:
        raise ValueError("X must have a row for each patient: make it with histories(events, patients).")
    lists = [pa.array(X[name].tolist(), pa.large_list(kind)) for name, kind in _LISTS.items()]
    if any(each.value_lengths() != lists[0].value_lengths() for each in lists):
        raise ValueError("In each row of X, variable, value and ago must be equally long.")
    variable, value, ago = (each.flatten() for each in lists)
    row = pc.list_parent_indices(lists[0]).to_numpy()
    events = long_tables.event_rows(row, variable.dictionary_encode().to_pandas(), value.to_numpy(False))
    events = events.assign(ago=ago.to_numpy(False))
    if events.isna().any(axis=None) or (events["ago"] < 0).any():
        raise ValueError("X holds an unknown value, or an event from after the prediction time.")
    return events


def _numbers(column: pd.Series) -> np.ndarray:
    if not pd.api.types.is_numeric_dtype(column):
        raise ValueError(f"{column.name} holds {column.dtype}; it must hold numbers, with days for a time.")
    return column.to_numpy(float, na_value=np.nan)


def _warn(text: str) -> None:
    warnings.warn(text, stacklevel=2)
