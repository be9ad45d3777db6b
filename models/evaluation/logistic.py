"""Small weighted logistic regressions, without the cost of importing a library for them."""

import numpy as np
from numpy.typing import ArrayLike

from oncorisk.models.evaluation.labels import Labels

_EDGE = 1e-7


def within_bounds(risk: ArrayLike) -> np.ndarray:
    return np.clip(np.asarray(risk, dtype=float), _EDGE, 1 - _EDGE)


def logit(risk: ArrayLike) -> np.ndarray:
    bounded = within_bounds(risk)
    return np.log(bounded / (1 - bounded))


def expit(odds: ArrayLike) -> np.ndarray:
    return np.exp(-np.logaddexp(0, -np.asarray(odds, dtype=float)))


def softplus(odds: np.ndarray) -> np.ndarray:
    """`np.logaddexp(0, odds)`, from functions that NumPy vectorises."""
    return np.maximum(odds, 0) + np.log1p(np.exp(-np.abs(odds)))


def fit_logistic(
    design: np.ndarray, labels: Labels, *, offset: np.ndarray | float = 0.0, ridge: np.ndarray | float = 1e-6
) -> np.ndarray:
    """Newton's method. `ridge` is the precision of a normal prior on each coefficient, or on all."""
    penalty = np.broadcast_to(ridge, design.shape[1])

    def loss(coefficients: np.ndarray) -> float:
        odds = design @ coefficients + offset
        return labels.weight @ (np.logaddexp(0, odds) - labels.case * odds) + penalty @ coefficients**2 / 2

    fitted = np.zeros(design.shape[1])
    for _ in range(100):
        risk = expit(design @ fitted + offset)
        gradient = design.T @ (labels.weight * (risk - labels.case)) + penalty * fitted
        curvature = (design.T * (labels.weight * risk * (1 - risk))) @ design + np.diag(penalty)
        step, before = np.linalg.solve(curvature, gradient), loss(fitted)
        # A full step overshoots when the offset is badly calibrated.
        while loss(fitted - step) > before and np.abs(step).max() > 1e-8:
            step /= 2
        fitted = fitted - step
        if np.abs(step).max() <= 1e-8:
            break
    return fitted
