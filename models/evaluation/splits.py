"""Ways to divide rows that never put one patient on both sides."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike


def patient_folds(
    patients: ArrayLike | None, strata: ArrayLike, *, folds: int = 5, seed: int = 0
) -> np.ndarray:
    """Each row's fold. Patients are dealt out evenly within the greatest stratum that each one reaches."""
    reached, owner = _greatest(patients, np.nan_to_num(np.asarray(strata, dtype=float), nan=-1))
    shuffled = np.random.default_rng(seed).permutation(len(reached))
    fold = np.empty(len(reached), dtype=int)
    fold[shuffled[np.argsort(reached[shuffled], kind="stable")]] = np.arange(len(reached)) % folds
    return fold[owner]


def calendar_split(dates: ArrayLike, patients: ArrayLike | None = None) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the earlier patients and of the latest quarter, by each patient's first date."""
    negated, owner = _greatest(patients, -np.asarray(dates, dtype=float))
    is_later = (-negated > np.quantile(-negated, 0.75))[owner]
    return ~is_later, is_later


def age_bands(ages: ArrayLike, edges: Sequence[int] = (50, 65, 75)) -> list[str]:
    between = [f"{low} to {high - 1}" for low, high in pairwise(edges)]
    names = [f"0 to {edges[0] - 1}", *between, f"{edges[-1]} or more", "unknown"]
    years = np.asarray(ages, dtype=float)
    return [
        names[band] for band in np.where(np.isnan(years), -1, np.searchsorted(edges, years, side="right"))
    ]


def _greatest(patients: ArrayLike | None, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each patient's greatest value, and each row's patient."""
    if patients is None:
        return values, np.arange(len(values))
    names, owner = np.unique(patients, return_inverse=True)
    greatest = np.full(len(names), -np.inf)
    np.maximum.at(greatest, owner, values)
    return greatest, owner
