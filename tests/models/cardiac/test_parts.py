"""The parts around the network, each against a slow and obvious oracle."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import xgboost
from sklearn.linear_model import LogisticRegression

from oncorisk.features.tensors import SERIES, Events, series
from oncorisk.models.cardiac import summaries
from oncorisk.models.cardiac.blend import Blend
from oncorisk.models.cardiac.histories import Histories
from oncorisk.models.cardiac.labels import Counts, FollowUp
from oncorisk.models.cardiac.learners import linear, trees
from oncorisk.models.cardiac.network.sequences import Sequences
from oncorisk.models.evaluation.logistic import expit


def histories(*events, rows=1, edges=(1, 5, 15)):
    """From (row, variable, value, days ago)."""
    row, variable, value, ago = np.array(events).T
    columns = series(Events(row, variable.astype(int), value, ago, row < 0), "abc", rows, np.array(edges))
    return Histories.read(pa.table(columns, schema=SERIES), list("abc"))


def test_events_become_x_m_and_d_with_an_empty_step_at_the_prediction_time():
    data = Sequences.of(histories((0, 0, 7, 3), (0, 0, 4, 20), (0, 1, 9, 10), (0, 0, 5, 2)), 2)
    x, m, d = data.expand(np.array([0]), np.array([0]), np.arange(4))
    assert x.tolist() == [[4, 0], [4, 9], [6, 9], [6, 9]]
    assert m.tolist() == [[1, 0], [0, 1], [1, 0], [0, 0]]
    assert d.tolist() == [[0, 0], [10, 10], [18, 8], [2, 10]]


def test_a_window_keeps_standing_facts():
    windowed = histories((0, 0, 1, 20), (0, 0, 2, 3), (0, 1, 3, 90), (1, 0, 4, 30), rows=2).within(10)
    assert (windowed.value.tolist(), windowed.starts.tolist()) == ([3, 2], [0, 2, 2])


def test_shuffling_moves_whole_series_of_one_variable_only():
    events = [(row, name, row, ago) for row in range(9) for name in (0, 1) for ago in (2, 10)]
    shuffled = histories(*events, rows=9).shuffled(1, np.random.default_rng(0))
    own, moved = (shuffled.value[shuffled.variable == name].reshape(9, 2) for name in (0, 1))
    assert (np.arange(9) == own.T).all()
    assert (moved[:, 0] == moved[:, 1]).all() and sorted(moved[:, 0]) == list(range(9)) != list(moved[:, 0])
    assert (np.diff(shuffled.step.reshape(9, 4)) <= 0).all()


def test_summaries_match_pandas():
    rng = np.random.default_rng(0)
    events = pd.DataFrame({"row": rng.integers(9, size=60), "name": rng.integers(3, size=60)})
    events = events.assign(value=rng.normal(size=60), ago=rng.random(60)).sort_values("ago", ascending=False)
    table = summaries.summarise(histories(*events.to_numpy(), rows=9), 3).reshape(27, -1)
    whole, late = (part.groupby(["row", "name"])["value"] for part in (events, events[events.ago < 0.5]))
    for kind, expected in {
        summaries.LAST: whole.last(),
        summaries.MEAN: whole.mean(),
        summaries.MIN: whole.min(),
        summaries.CHANGE: whole.last() - whole.first(),
        summaries.SPREAD: whole.std(ddof=0),
        summaries.LATE_MAX: late.max(),
    }.items():
        np.testing.assert_allclose(table[:, kind], expected.reindex(np.ndindex(9, 3)), atol=1e-5)


def test_hazards_give_the_cumulative_incidence_under_censoring_and_competing_death():
    times = np.random.default_rng(0).exponential([10, 8, 5], size=(40_000, 3))  # loss, outcome, death
    counts = FollowUp(times.min(axis=1)[:, None], times.argmin(axis=1)[:, None], 5).by_interval()
    risk = 1 - np.cumprod(1 - counts.events.sum(axis=0) / counts.trials.sum(axis=0))
    rate = 1 / 8 + 1 / 5
    np.testing.assert_allclose(risk, (1 - np.exp(-rate * np.arange(1, 6))) / 8 / rate, atol=0.01)


def test_an_unknown_outcome_counts_for_nothing():
    counts = FollowUp.binary(np.array([[1], [0], [np.nan]])).pooled()
    assert (counts.events.ravel().tolist(), counts.trials.ravel().tolist()) == ([1, 0, 0], [1, 1, 0])


@pytest.fixture
def table_and_counts():
    rng = np.random.default_rng(0)
    table = rng.normal(size=(500, 6)).astype("f")
    return table, Counts((rng.random(500) < expit(table[:, 0] - table[:, 1])).astype("f"), np.ones(500, "f"))


@pytest.mark.parametrize("lasso", [0, 12])
def test_the_penalised_fit_matches_scikit_learn(table_and_counts, lasso):
    table, counts = table_and_counts
    (ours,) = linear.solve(np.column_stack([np.ones(500, "f"), table]), counts, [lasso], [8])
    theirs = LogisticRegression(C=1 / (lasso + 8), l1_ratio=lasso / (lasso + 8), solver="saga", tol=1e-7)
    theirs.fit(table, counts.events)
    np.testing.assert_allclose(ours, np.r_[theirs.intercept_, theirs.coef_[0]], atol=0.02)


def test_exported_trees_score_and_explain_as_xgboost_does(table_and_counts):
    table, counts = table_and_counts
    table[::3, 0] = np.nan
    booster, nodes = trees.grow(table, counts, 0), np.zeros((500, 31, 6), "f")
    nodes = nodes[: trees.export(booster, np.arange(6) * summaries.KINDS, nodes)]
    credit, matrix = np.zeros((6, 500), "f"), xgboost.DMatrix(table)
    scores = counts.log_odds + trees.walk(nodes, table.T.repeat(summaries.KINDS, axis=0), credit)
    np.testing.assert_allclose(scores, booster.predict(matrix, output_margin=True), atol=1e-4)
    np.testing.assert_allclose(
        credit.T, booster.predict(matrix, pred_contribs=True, approx_contribs=True)[:, :6], atol=1e-4
    )


def test_a_baseline_joins_the_blend_only_if_it_helps_and_the_risks_are_calibrated():
    rng = np.random.default_rng(0)
    first, second, noise = rng.normal(size=(3, 6000))
    risk = expit(first + second - 1)
    counts, folds = (
        Counts((rng.random(6000) < risk)[:, None].astype("f"), np.ones((6000, 1), "f")),
        np.arange(6000) % 5,
    )
    assert Blend.fit(np.column_stack([first + second, noise]), counts, folds).shares.tolist() == [1, 0]
    scores = np.column_stack([first, second]) + 3
    blend = Blend.fit(scores, counts, folds)
    assert blend.shares == pytest.approx([0.5, 0.5], abs=0.05)
    np.testing.assert_allclose(blend.risks(scores @ blend.shares)[:, 0], risk, atol=0.05)
