"""The recurrent networks as learners."""

import numpy as np

from oncorisk.models.cardiac.encoding import Encoded
from oncorisk.models.cardiac.learners.lesson import Arrays, Lesson
from oncorisk.models.cardiac.network import cpu
from oncorisk.models.cardiac.network.fitting import Problem, epochs
from oncorisk.models.cardiac.network.weights import Architecture, Cell, Recipe


def architecture(recipe: Recipe, variables: int, outcomes: int, cell: Cell = "lstm_d") -> Architecture:
    return Architecture(variables, outcomes, cell, recipe.hidden, recipe.layers)


def fit(lesson: Lesson, cell: Cell) -> Arrays:
    recipe, rows = lesson.recipe, np.arange(len(lesson.data))
    shape = architecture(recipe, lesson.data.variables, lesson.counts.events.shape[1], cell)
    problem = Problem(shape, lesson.data.sequences, lesson.counts, recipe)
    labelled = np.flatnonzero(lesson.counts.trials.any(axis=1))
    flat, scores = zip(*epochs(problem, labelled, rows[lesson.size :], lesson.seed), strict=True)
    return {"scores": np.stack(scores), "flat": np.stack(flat)}


def predict(
    shape: Architecture, members: Arrays, data: Encoded, explained: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Members by rows by outcomes, and the mean effect of each variable on the `explained` outcomes."""
    scores = np.empty((len(members["flat"]), len(data), shape.outcomes), np.float32)
    effects = np.zeros((len(data), shape.outcomes, shape.variables), np.float32)
    for member, weights in enumerate(map(shape.views, members["flat"])):
        for tile in cpu.tiles(data.sequences, np.arange(len(data)), cpu.SCORING_TILE):
            done = cpu.Pass(shape, weights, data.sequences, tile)
            scores[member, tile] = done.scores
            for outcome in explained:
                effects[tile, outcome] += done.effects(outcome)
    return scores, effects / len(scores)
