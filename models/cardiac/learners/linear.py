"""Penalised logistic regression on the summaries: ridge, and an elastic net that is mostly lasso."""

from collections.abc import Iterator

import numpy as np
from numba import njit

from oncorisk.models.cardiac.encoding import Encoded
from oncorisk.models.cardiac.labels import Counts
from oncorisk.models.cardiac.learners.lesson import Arrays, Lesson
from oncorisk.models.cardiac.summaries import KINDS, LAST, MEAN, SEEN, informative
from oncorisk.models.evaluation.logistic import expit

_PATH = np.arange(8)
# A rare variable's summaries are not blown up to unit variance, or a handful of patients would set them.
_LEAST_SD = 0.3
# A variable's presence and level are likelier to matter than its other summaries, which are penalised more.
_LEVELS, _DETAIL = (SEEN, LAST, MEAN), 0.35


def fit_ridge(lesson: Lesson) -> Arrays:
    return _fit(lesson, np.zeros(len(_PATH)), 4000 * 0.4**_PATH)


def fit_lasso(lesson: Lesson) -> Arrays:
    return _fit(lesson, 3.5 * 0.68**_PATH, np.full(len(_PATH), 20.0))


def predict(members: Arrays, data: Encoded, explained: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Members by rows by outcomes, and the mean effect of each variable on each outcome."""
    coefficients = members["coefficients"]
    # A known summary counts from its member's centre, and an unknown one not at all.
    offsets = coefficients * members["centre"][:, None]
    known, filled = (~np.isnan(data.summaries)).astype(np.float32), _filled(data.summaries)
    terms = ((filled, coefficients), (known, -offsets))
    scores = np.add(*(table @ weights.reshape(-1, table.shape[1]).T for table, weights in terms))
    scores = scores.reshape(len(data), *coefficients.shape[:2]) + members["intercept"]
    effects = np.zeros((data.variables, len(data), coefficients.shape[1]), np.float32)
    for table, weights in terms if len(explained) else ():
        blocks = table.reshape(len(data), -1, KINDS).transpose(1, 0, 2)
        effects += blocks @ weights.mean(axis=0).T.reshape(data.variables, KINDS, -1)
    return scores.transpose(1, 0, 2), effects.transpose(1, 2, 0)


def standardised(table: np.ndarray, training: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The table with its gaps at the mean of its first rows, with that mean and the scale."""
    known = ~np.isnan(table[:training])
    centre = (np.where(known, table[:training], 0).sum(axis=0) / known.sum(axis=0).clip(1)).astype(np.float32)
    centred = _filled(table - centre)
    scale = centred[:training].std(axis=0).clip(_LEAST_SD)
    return centred / scale, centre, scale


def solve(design: np.ndarray, counts: Counts, l1: np.ndarray, l2: np.ndarray) -> Iterator[np.ndarray]:
    """Minimise half the deviance + l1·|b| + l2·b²/2 along a path. The first column is a free intercept.

    Proximal Newton from the last solution. scikit-learn takes ten times as long over such a path.
    """
    fitted, penalised = np.zeros(design.shape[1]), np.arange(design.shape[1]) > 0
    fitted[0] = counts.log_odds

    def loss(b: np.ndarray, lasso: float, ridge: float) -> float:
        deviance = counts.deviance(design @ b.astype(np.float32)).sum(dtype=float)
        return deviance + lasso * np.abs(b[1:]).sum() + ridge * b[1:] @ b[1:] / 2

    for lasso, ridge in zip(l1, l2, strict=True):
        before = loss(fitted, lasso, ridge)
        for iteration in range(40):
            risk = expit(design @ fitted.astype(np.float32)).astype(np.float32)
            if iteration % 5 == 0:
                weighted = design * np.sqrt(counts.trials * risk * (1 - risk))[:, None]
                curvature = (weighted.T @ weighted).astype(float)
            slope = ((counts.trials * risk - counts.events) @ design).astype(float)
            step = _descend(curvature, slope, fitted, lasso * penalised, ridge * penalised + 1e-9) - fitted
            while (after := loss(fitted + step, lasso, ridge)) > before + 1e-3:
                step /= 2
            fitted, gain, before = fitted + step, before - after, after
            if gain < 0.02:
                break
        yield fitted


def _fit(lesson: Lesson, thresholds: np.ndarray, ridge: np.ndarray) -> Arrays:
    """`thresholds` are in standard errors, so that one path suits any number of events."""
    table = lesson.data.summaries
    columns = informative(table[: lesson.size])
    scaled, centre, scale = standardised(table, lesson.size)
    prior = np.where(np.isin(np.arange(table.shape[1]) % KINDS, _LEVELS), 1, _DETAIL).astype(np.float32)
    scaled, scale = scaled * prior, scale / prior
    design = np.column_stack([np.ones(len(table), np.float32), scaled[:, columns]])
    scores = lesson.baseline_scores(len(_PATH))
    coefficients = np.zeros((len(_PATH), scores.shape[2], table.shape[1]), np.float32)
    intercept = np.tile(lesson.counts.log_odds.astype(np.float32), (len(_PATH), 1))
    for outcome, rows, counts in lesson.outcomes():
        error = np.sqrt(counts.events.sum() * (1 - counts.events.sum() / counts.trials.sum()))
        path = np.array(list(solve(design[rows], counts, thresholds * error, ridge)), np.float32)
        scores[:, :, outcome] = path @ design[lesson.size :].T
        intercept[:, outcome], coefficients[:, outcome, columns] = path[:, 0], path[:, 1:] / scale[columns]
    return {"scores": scores, "coefficients": coefficients, "intercept": intercept, "centre": centre[None]}


def _filled(table: np.ndarray) -> np.ndarray:
    return np.fmax(table, 0) + np.fmin(table, 0)  # NaN becomes zero, without a branch


@njit(cache=True)
def _descend(
    curvature: np.ndarray, slope: np.ndarray, start: np.ndarray, l1: np.ndarray, l2: np.ndarray
) -> np.ndarray:
    """Coordinate descent on the quadratic approximation."""
    b, slope = start.copy(), slope.copy()
    for _ in range(100):
        largest = 0.0
        for j in range(len(b)):
            pull = curvature[j, j] * b[j] - slope[j]
            change = np.sign(pull) * max(abs(pull) - l1[j], 0.0) / (curvature[j, j] + l2[j]) - b[j]
            if change != 0:
                b[j] += change
                for k in range(len(b)):
                    slope[k] += change * curvature[j, k]
                largest = max(largest, change * change * curvature[j, j])
        if largest < 1e-4:
            break
    return b
