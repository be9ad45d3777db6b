"""What scikit-learn expects of every estimator here."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, column_or_1d
from threadpoolctl import threadpool_limits

from oncorisk.core.errors import InputError


@contextmanager
def as_library_call() -> Iterator[None]:
    """Bad data is a ValueError in scikit-learn. The matrix products are too small to gain from threads."""
    try:
        with threadpool_limits(1):
            yield
    except InputError as error:
        raise ValueError(str(error)) from None


def seed_of(random_state: Any) -> int:
    """A whole number is the commands' `--seed`, so that both give the same model."""
    if isinstance(random_state, int | np.integer) and 0 <= random_state <= 2**20:
        return int(random_state)
    return int(check_random_state(random_state).randint(2**20))


def two_classes(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """The classes in order, and y as 1 for the second and 0 for the first."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = column_or_1d(check_array(y, ensure_2d=False, dtype=None, input_name="y"), warn=True)
    check_classification_targets(y)
    classes, outcome = np.unique(y, return_inverse=True)
    if len(classes) != 2:
        raise ValueError(f"Only binary classification is supported. y has {len(classes)} class(es).")
    return classes, outcome.astype(float)


def yes_or_no(values: Any, name: str) -> np.ndarray:
    """1, 0 and NaN for unknown."""
    flags = check_array(values, ensure_2d=False, dtype=float, ensure_all_finite=False, input_name=name)
    if not (np.isin(flags, (0, 1)) | np.isnan(flags)).all():
        raise ValueError(f"{name} must hold only 1, 0 and NaN.")
    return flags


def require_columns(frame: Any, name: str, columns: Sequence[str]) -> None:
    if not isinstance(frame, pd.DataFrame):
        raise TypeError(f"{name} must be a DataFrame with the columns {', '.join(columns)}.")
    if absent := [column for column in columns if column not in frame]:
        raise ValueError(f"{name} has no column {absent[0]}; it needs {', '.join(columns)}.")


def column_names(estimator: Any) -> list[str]:
    unnamed = [f"x{at}" for at in range(estimator.n_features_in_)]
    return list(getattr(estimator, "feature_names_in_", unnamed))


def index_of(rows: Any) -> pd.Index | None:
    return rows.index if isinstance(rows, pd.DataFrame | pd.Series) else None


def labelled_columns(table: Any) -> list[int]:
    """The positions of a DataFrame's categories and text."""
    columns = table.items() if isinstance(table, pd.DataFrame) else ()
    kinds = [pd.api.types.infer_dtype(column) for _, column in columns]
    return [at for at, kind in enumerate(kinds) if kind in ("string", "categorical")]
