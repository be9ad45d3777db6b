"""The network on a CPU, forward and backward, without torch."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from oncorisk.models.cardiac.histories import starts_of
from oncorisk.models.cardiac.labels import Counts
from oncorisk.models.cardiac.network import cpu_kernels as kernels
from oncorisk.models.cardiac.network.matmul import aligned, empty, multiply, product
from oncorisk.models.cardiac.network.sequences import Sequences
from oncorisk.models.cardiac.network.weights import Architecture, Recipe

# A tile goes forward and backward while its activations are still in the cache.
TILE = 16
# Without the weights' gradients more fits, and Python's cost for each tile matters more.
SCORING_TILE = 64
_INPUT_DECAY = ("input_decay", "input_decay_bias")
Weights = dict[str, np.ndarray]


class Dropout(NamedTuple):
    """Masks for each sequence, held over all its steps."""

    variables: np.ndarray  # sequences by variables
    hidden: np.ndarray  # sequences by layers by units


class _Layer(NamedTuple):
    inputs: np.ndarray
    gates: np.ndarray
    alpha: np.ndarray
    h_d: np.ndarray
    c: np.ndarray


class Pass:
    """One forward pass over sequences sorted longest first, kept for any number of backward ones."""

    def __init__(
        self,
        shape: Architecture,
        weights: Weights,
        data: Sequences,
        rows: np.ndarray,
        dropout: Dropout | None = None,
    ) -> None:
        self.shape, self.weights, self.dropout = shape, weights, dropout
        lengths, places = data.lengths(rows), np.arange(len(rows))
        self.lengths = lengths
        running = np.searchsorted(-lengths, -np.arange(lengths[0]))
        self.offset = starts_of(running)
        self.last = self.offset[lengths - 1] + places
        self.owner = np.arange(self.offset[-1]) - np.repeat(self.offset[:-1], running)
        self.x, self.m, self.d = data.expand(
            rows, places, self.offset, dropout.variables if dropout else None
        )
        if shape.decays:
            h = empty(len(self.x), 3 * shape.variables)
            kernels.decay_inputs(self.x, self.m, self.d, *(weights[name] for name in _INPUT_DECAY), h)
        else:
            h = np.hstack([self.x, np.abs(self.x), self.m])
        self.layers: list[_Layer] = []
        for layer in range(shape.layers):
            h = self._forward(layer, self._dropped(h, layer - 1) if layer else h)
        self.h, self.top = h, h[self.last] * (dropout.hidden[:, -1] if dropout else 1)
        self.scores = product(self.top, weights["head"], weights["head_bias"])

    def learn(self, counts: Counts, recipe: Recipe, batch: int, into: Weights) -> None:
        """Add this tile's part of the gradient of a batch's mean loss."""
        weights, outcomes = self.weights, self.shape.outcomes
        d_scores = _excess(self.scores, counts) / batch
        d_guess = product(self.h, weights["guess"], weights["guess_bias"])
        final = self.x[self.last]
        d_guess[:, :outcomes] = _excess(d_guess[:, :outcomes], counts.take(self.owner))
        target, weight = np.zeros((2, len(final), d_guess.shape[1]), np.float32)
        target[:, outcomes:], weight[:, :outcomes] = final, recipe.early_outcomes
        weight[:, outcomes:] = (final != 0) * (recipe.final_values / self.shape.variables)
        weight /= self.lengths[:, None] * batch
        d_guess -= target[self.owner]
        d_guess *= weight[self.owner]
        for name, source, grad in (("head", self.top, d_scores), ("guess", self.h, d_guess)):
            _add_dense(into[name], into[f"{name}_bias"], source, grad)
        moved = self._back(d_scores, product(d_guess, weights["guess"].T), into)
        if self.shape.decays:
            decay = [each[name] for each in (weights, into) for name in _INPUT_DECAY]
            kernels.decay_inputs_backward(moved, self.m, self.d, *decay)

    def effects(self, outcome: int) -> np.ndarray:
        """How far each variable's values move a score: gradient times input, summed over the steps."""
        d_scores = np.zeros_like(self.scores)
        d_scores[:, outcome] = 1
        moved = self._back(d_scores, np.zeros_like(self.h), None)
        return kernels.sum_over_steps(self.offset, moved)

    def _back(self, d_scores: np.ndarray, grad: np.ndarray, into: Weights | None) -> np.ndarray:
        """From the gradients of the scores and of the top layer's h, to gradient times input."""
        weights, shape = self.weights, self.shape
        grad[self.last] += d_scores @ weights["head"].T * (self.dropout.hidden[:, -1] if self.dropout else 1)
        for layer in reversed(range(shape.layers)):
            d_gates = self._backward(layer, grad, into)
            if layer:
                grad = self._dropped(product(d_gates, weights[f"input{layer}"].T), layer - 1)
        moved = empty(*self.x.shape)
        kernels.times_inputs(
            product(d_gates, weights["input0"][: 2 * shape.variables].T), self.layers[0].inputs, moved
        )
        return moved

    def _forward(self, layer: int, inputs: np.ndarray) -> np.ndarray:
        weights, shape = self.weights, self.shape
        if shape.decays:
            alpha = product(self.d, weights[f"decay{layer}"], weights[f"decay_bias{layer}"])
            kernels.decay_states(alpha)
        else:
            alpha = np.ones((len(inputs), shape.states), np.float32)
        gates = product(inputs, weights[f"input{layer}"], weights[f"bias{layer}"])
        h_d, c, h = empty(3, len(inputs), shape.hidden)
        forward = kernels.gru_forward if shape.is_gru else kernels.lstm_forward
        forward(self.offset, gates, aligned(weights[f"recurrent{layer}"]), alpha, h_d, c, h)
        self.layers.append(_Layer(inputs, gates, alpha, h_d, c))
        return h

    def _backward(self, layer: int, grad: np.ndarray, into: Weights | None) -> np.ndarray:
        inputs, gates, alpha, h_d, c = self.layers[layer]
        transposed = aligned(self.weights[f"recurrent{layer}"].T)
        d_gates = d_product = empty(*gates.shape)
        d_rate = empty(*alpha.shape)
        arguments = (self.offset, grad, gates, transposed, alpha, h_d, c, d_gates, d_rate)
        if self.shape.is_gru:
            d_product = empty(*gates.shape)
            kernels.gru_backward(*arguments, d_product)
        else:
            kernels.lstm_backward(*arguments)
        if into is not None:
            multiply(h_d, True, d_product, into[f"recurrent{layer}"], into[f"recurrent{layer}"])
            _add_dense(into[f"input{layer}"], into[f"bias{layer}"], inputs, d_gates)
            if self.shape.decays:
                _add_dense(into[f"decay{layer}"], into[f"decay_bias{layer}"], self.d, d_rate)
        return d_gates

    def _dropped(self, h: np.ndarray, layer: int) -> np.ndarray:
        return h * self.dropout.hidden[self.owner, layer] if self.dropout else h


def tiles(data: Sequences, rows: np.ndarray, size: int = TILE) -> Iterator[np.ndarray]:
    """Positions in `rows`, a tile at a time, longest sequence first."""
    order = np.argsort(-data.lengths(rows), kind="stable")
    return (order[start : start + size] for start in range(0, len(order), size))


def scores(shape: Architecture, flat: np.ndarray, data: Sequences, rows: np.ndarray) -> np.ndarray:
    weights, found = shape.views(flat), empty(len(rows), shape.outcomes)
    for tile in tiles(data, rows):
        found[tile] = Pass(shape, weights, data, rows[tile]).scores
    return found


def _excess(scores: np.ndarray, counts: Counts) -> np.ndarray:
    """The gradient of `Counts.deviance`."""
    return counts.trials * (0.5 + 0.5 * np.tanh(scores / 2)) - counts.events


def _add_dense(d_weight: np.ndarray, d_bias: np.ndarray, source: np.ndarray, grad: np.ndarray) -> None:
    multiply(source, True, grad, d_weight, d_weight)
    d_bias += np.ones(len(grad), np.float32) @ grad
