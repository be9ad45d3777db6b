"""The binomial Lasso with glmnet's conventions, and its cross-validated penalty.

The whole fit and its folds walk down the path together. One matrix product then gives every gradient,
another gives every held-out prediction, and coordinate descent touches only the small Hessians.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numba import njit

from oncorisk.models.evaluation.logistic import softplus

FOLDS = 10
_PENALTIES = 100
_TOLERANCE = 1e-7  # glmnet's, on a coefficient's squared step times its curvature
_MOST_STEPS = 25
_STEPS_ON_OLD_HESSIANS = 3
# The path is left once this many penalties in a row have failed to lower the cross-validated deviance.
_PATIENCE = 12
_WORST_LOSS = -np.log(1e-5)  # cv.glmnet bounds each risk in the same way


class Point(NamedTuple):
    penalty: float
    coefficients: np.ndarray  # the intercept, then the variables in their own units
    deviance: float  # cross-validated
    error: float  # its standard error


def cross_validated(design: np.ndarray, outcome: np.ndarray, folds: np.ndarray) -> tuple[Point, Point]:
    """The points that cv.glmnet calls `lambda.1se` and `lambda.min`."""
    points: list[Point] = []
    best = 0
    for at, point in enumerate(path(design, outcome, folds)):
        points.append(point)
        if point.deviance < points[best].deviance:
            best = at
        if at - best >= _PATIENCE:
            break
    limit = points[best].deviance + points[best].error
    return next(point for point in points if point.deviance <= limit), points[best]


def path(design: np.ndarray, outcome: np.ndarray, folds: np.ndarray) -> Iterator[Point]:
    """From the penalty that removes every variable downward. Each fold must leave both classes behind."""
    fits = _Fits(design, outcome, folds)
    smallest = 1e-4 if len(design) >= design.shape[1] else 1e-2
    null, explained = fits.loss(), 0.0
    for at, penalty in enumerate(fits.largest_penalty * np.geomspace(1, smallest, _PENALTIES)):
        fits.solve(penalty)
        yield Point(penalty, fits.coefficients(), *fits.held_out_deviance())
        before, explained = explained, 1 - fits.loss() / null
        if at >= 4 and (explained - before < 1e-5 or explained > 0.999):
            return


class _Fits:
    """Fit k leaves out fold k, and the last fit leaves out nothing."""

    def __init__(self, design: np.ndarray, outcome: np.ndarray, folds: np.ndarray) -> None:
        self._folds, self._sizes = folds, np.bincount(folds)
        included = np.arange(len(self._sizes) + 1)[:, None] != folds
        weights = included / included.sum(axis=1, keepdims=True)
        self._mean = design.mean(axis=0)
        spread = design.std(axis=0)
        self._scale = np.where(spread > 1e-12 * np.abs(self._mean), spread, np.inf)
        standard = (design - self._mean) / self._scale
        # glmnet standardises within each fold, which is the same as scaling that fold's penalties.
        variance = weights @ standard**2 - (weights @ standard) ** 2
        factors = np.where(variance > 1e-10, np.sqrt(np.abs(variance)), np.inf)
        self._factors = np.column_stack([np.zeros(len(weights)), factors])
        # A shade over, so that rounding lets no variable in at the first penalty.
        self.largest_penalty = max(np.abs(outcome @ standard).max(initial=0) / len(outcome) * 1.00001, 1e-6)
        self._x = np.vstack([np.ones(len(design)), standard.T]).astype(np.float32, order="C")
        self._weights, self._sign = weights.astype(np.float32), (1 - 2 * outcome).astype(np.float32)
        self._centred_outcome = (outcome - 0.5).astype(np.float32)
        self._held_out = folds * len(folds) + np.arange(len(folds))
        self._beta = np.zeros(self._factors.shape)
        rates = weights @ outcome
        self._beta[:, 0] = np.log(rates / (1 - rates))
        self._hessians = np.empty((len(weights), len(self._x), len(self._x)))
        self._evaluate()
        self._refresh(np.arange(len(weights)))

    def solve(self, penalty: float) -> None:
        """Proximal Newton steps. The gradient is exact, so an old Hessian changes only their number."""
        penalties = penalty * self._factors
        for step in range(1, _MOST_STEPS + 1):
            moves = _descend(self._hessians, self._gradients, penalties, self._beta)
            self._evaluate()
            if moves.max() < _TOLERANCE:
                return
            if step >= _STEPS_ON_OLD_HESSIANS:
                self._refresh(np.flatnonzero(moves >= _TOLERANCE))

    def coefficients(self) -> np.ndarray:
        slopes = self._beta[-1, 1:] / self._scale
        return np.concatenate([[self._beta[-1, 0] - slopes @ self._mean], slopes])

    def loss(self) -> float:
        return float(softplus(self._sign * self._odds[-1]).sum(dtype=float))

    def held_out_deviance(self) -> tuple[float, float]:
        losses = np.minimum(softplus(self._sign * self._odds.take(self._held_out)), _WORST_LOSS)
        by_fold = 2 * np.bincount(self._folds, losses) / self._sizes
        mean = by_fold @ self._sizes / len(losses)
        variance = (by_fold - mean) ** 2 @ self._sizes / len(losses)
        return float(mean), float(np.sqrt(variance / (len(by_fold) - 1)))

    def _evaluate(self) -> None:
        self._odds = self._beta.astype(np.float32) @ self._x
        self._centred_risk = np.tanh(self._odds * 0.5) * 0.5  # the risk less a half; it cannot overflow
        self._gradients = ((self._centred_outcome - self._centred_risk) * self._weights) @ self._x.T

    def _refresh(self, fits: np.ndarray) -> None:
        for fit in fits:
            # The floor bounds the step of a variable that separates its few rows perfectly.
            curvature = np.maximum(0.25 - self._centred_risk[fit] ** 2, 1e-5) * self._weights[fit]
            rooted = self._x * np.sqrt(curvature)
            self._hessians[fit] = rooted @ rooted.T


@njit(cache=True, error_model="numpy")
def _descend(
    hessians: np.ndarray, gradients: np.ndarray, penalties: np.ndarray, beta: np.ndarray
) -> np.ndarray:
    """Minimise each fit's penalised quadratic model in place. Returns how far each fit moved."""
    fits, size = beta.shape
    moves, slope, start = np.empty(fits), np.empty(size), np.empty(size)
    for fit in range(fits):
        hessian, own = hessians[fit], beta[fit]
        for j in range(size):
            slope[j], start[j] = gradients[fit, j], own[j]
        for _ in range(1000):
            largest = 0.0
            for j in range(size):
                pull = slope[j] + hessian[j, j] * own[j]
                excess = abs(pull) - penalties[fit, j]
                step = ((excess if pull > 0 else -excess) / hessian[j, j] if excess > 0 else 0.0) - own[j]
                if step != 0:
                    own[j] += step
                    column = hessian[j]
                    for k in range(size):
                        slope[k] -= step * column[k]
                    largest = max(largest, hessian[j, j] * step * step)
            if largest < _TOLERANCE / 100:
                break
        moves[fit] = 0.0
        for j in range(size):
            moves[fit] = max(moves[fit], hessian[j, j] * (own[j] - start[j]) ** 2)
    return moves
