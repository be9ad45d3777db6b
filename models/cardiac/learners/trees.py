"""XGBoost on the summaries. Its trees are kept as plain arrays, so that scoring need not import it."""

import json
from typing import Any

import numpy as np
from numba import njit

from oncorisk.models.cardiac.encoding import Encoded
from oncorisk.models.cardiac.labels import Counts
from oncorisk.models.cardiac.learners.lesson import Arrays, Lesson
from oncorisk.models.cardiac.summaries import KINDS, informative

_DEPTH = 4
_SIZES = np.array([20, 40, 60, 90, 120, 160, 200, 260, 330, 410, 500])
ROUNDS_IF_FEW = 160
# A node is its feature, its threshold, its children (left, right, and for a missing value), and its value.
_VALUE = 5


def fit(lesson: Lesson, table: np.ndarray | None = None) -> Arrays:
    """On the summaries, unless given another table."""
    if table is None:
        table = lesson.data.summaries
        columns = informative(table[: lesson.size])
    else:
        columns = np.arange(table.shape[1])
    scores = lesson.baseline_scores(len(_SIZES))
    nodes = np.zeros((scores.shape[2], _SIZES[-1], 2 ** (_DEPTH + 1) - 1, 6), np.float32)
    grown = np.zeros(scores.shape[2], np.int64)
    unseen = np.ascontiguousarray(table[lesson.size :].T)
    for outcome, rows, counts in lesson.outcomes() if len(columns) else ():
        booster = grow(table[rows][:, columns], counts, lesson.seed)
        grown[outcome] = export(booster, columns, nodes[outcome])
        for place, (done, size) in enumerate(zip([0, *_SIZES], _SIZES, strict=False)):
            trees = nodes[outcome, done : min(size, grown[outcome])]
            scores[place:, :, outcome] += walk(trees, unseen, np.zeros((0, 0), np.float32))
    intercept = lesson.counts.log_odds.astype(np.float32)
    return {
        "scores": scores,
        "trees": np.minimum(_SIZES[:, None], grown),
        "nodes": nodes[None],
        "intercept": intercept[None],
    }


def predict(members: Arrays, data: Encoded, explained: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Members by rows by outcomes, and the mean effect of each variable on the `explained` outcomes."""
    scores = np.repeat(members["intercept"][:, None], len(data), axis=1)
    effects = np.zeros((scores.shape[2], data.variables, len(data)), np.float32)
    columns = np.ascontiguousarray(data.summaries.T)
    for (member, outcome), size in np.ndenumerate(members["trees"]):
        credit = effects[outcome] if outcome in explained else effects[outcome, :0]
        scores[member, :, outcome] += walk(members["nodes"][member, outcome, :size], columns, credit)
    return scores, effects.transpose(2, 0, 1) / len(scores)


def grow(table: np.ndarray, counts: Counts, seed: int) -> Any:
    import xgboost

    # Few events support only few and shallow trees, so more would be grown merely to be thrown away.
    events = counts.events.sum()
    rich = events * len(table) / counts.trials.sum() >= 200
    parameters = {
        "objective": "binary:logistic",
        "base_score": float(1 / (1 + np.exp(-counts.log_odds))),
        "max_depth": _DEPTH if rich else 2,
        "learning_rate": 0.03 if rich else 0.05,
        "subsample": 0.5,
        "colsample_bytree": float(np.clip(150 / table.shape[1], 0.2, 1)),
        "colsample_bynode": float(np.clip(10 / table.shape[1], 0.2, 1)),
        "reg_lambda": 20,
        "max_bin": 32,
        "nthread": 1,
        "seed": seed,
    }
    rates = counts.events / counts.trials
    matrix = xgboost.DMatrix(table, rates, weight=counts.trials, nthread=1)
    return xgboost.train(parameters, matrix, int(_SIZES[-1]) if rich else ROUNDS_IF_FEW)


def export(booster: Any, columns: np.ndarray, nodes: np.ndarray) -> int:
    """Fill trees by nodes by fields, and return the number of trees. A branch's value is its leaves' mean."""
    trees = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]["model"]["trees"]
    for tree, out in zip(trees, nodes, strict=False):
        left, right, cover = tree["left_children"], tree["right_children"], tree["sum_hessian"]
        value = list(tree["split_conditions"])
        for node in reversed(range(len(left))):
            if left[node] >= 0:
                share = cover[left[node]] / cover[node]
                value[node] = share * value[left[node]] + (1 - share) * value[right[node]]
        missing = np.where(tree["default_left"], left, right)
        fields = [columns[tree["split_indices"]], tree["split_conditions"], left, right, missing, value]
        out[: len(left)] = np.array(fields).T
    return len(trees)


@njit(cache=True)
def walk(trees: np.ndarray, columns: np.ndarray, credit: np.ndarray) -> np.ndarray:
    """Sum the leaves. Unless `credit` is empty, add to it, by variable and row, what each split changed.

    Every row meets every split, parents first. That vectorises, where following one row's path does not.
    """
    rows = columns.shape[1]
    totals, unwanted = np.zeros(rows, np.float32), np.zeros(rows, np.float32)
    at, value = np.empty(rows, np.float32), np.empty(rows, np.float32)
    for tree in trees:
        at[:], value[:] = 0, tree[0, _VALUE]
        for node in range(len(tree)):
            feature, threshold, left, right, missing, here = tree[node]
            if left <= 0:  # a leaf, or padding
                continue
            column = columns[int(feature)]
            changed = credit[int(feature) // KINDS] if len(credit) else unwanted
            own, on_left, on_right = np.float32(node), tree[int(left), _VALUE], tree[int(right), _VALUE]
            for row in range(rows):
                x = column[row]
                goes_left = (x < threshold) | ((x != x) & (missing == left))
                reached, there = at[row] == own, on_left if goes_left else on_right
                at[row] = (left if goes_left else right) if reached else at[row]
                value[row] = there if reached else value[row]
                changed[row] += there - here if reached else np.float32(0)
        totals += value
    return totals
