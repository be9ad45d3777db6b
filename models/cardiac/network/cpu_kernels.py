"""The recurrences on a CPU: one small matrix product and one vectorised pass a step.

Lines are packed by time, longest sequence first: step `t` is lines `offset[t]:offset[t + 1]`, so no padding
is computed. `alpha` holds the decay of h, then for an LSTM that of C.
"""

import numpy as np
from numba import njit

from oncorisk.models.cardiac.network.matmul import multiply

Array = np.ndarray
F = np.float32
ZERO, HALF, ONE = F(0), F(0.5), F(1)
# No flag lets the compiler assume finite values, so a diverged fit still shows as NaN.
_FAST = {"contract", "nsz", "arcp"}
_kernel = njit(cache=True, nogil=True, fastmath=_FAST, error_model="numpy")
_inlined = njit(fastmath=_FAST, error_model="numpy", forceinline=True)


@_inlined
def _tanh(x: F) -> F:
    """Lambert's continued fraction at a quarter of x, doubled twice. libm's tanh does not vectorise."""
    x = min(max(x, F(-9)), F(9)) * F(0.25)
    square = x * x
    top = x * (ONE + square * (F(4 / 33) + square * F(1 / 495)))
    bottom = ONE + square * (F(5 / 11) + square * (F(2 / 99) + square * F(1 / 10395)))
    top, bottom = F(2) * top * bottom, top * top + bottom * bottom
    return F(2) * top * bottom / (top * top + bottom * bottom)


@_inlined
def _sigmoid(x: F) -> F:
    """The clamp in `_tanh` keeps a closed gate from breeding subnormal numbers, which are slow."""
    return HALF + HALF * _tanh(HALF * x)


@_inlined
def _decay(rate: F) -> F:
    """Equation 3, by a Padé approximant of exp(-rate / 4) squared twice."""
    x = min(max(rate, ZERO), F(18)) * F(0.25)
    square = x * x
    even = ONE + square * (F(1 / 9) + square * F(1 / 1008))
    odd = x * (HALF + square * (F(1 / 72) + square * F(1 / 30240)))
    root = (even - odd) / (even + odd)
    return (root * root) * (root * root)


@_kernel
def decay_inputs(x: Array, m: Array, d: Array, weight: Array, bias: Array, inputs: Array) -> None:
    """Equation 2 about a mean of zero. Beside it go its magnitude, for risks at both ends, and the mask."""
    width = x.shape[1]
    for line in range(len(x)):
        magnitude, mask = inputs[line, width:], inputs[line, 2 * width :]
        for n in range(width):
            alpha = _decay(d[line, n] * weight[n] + bias[n])
            inputs[line, n] = x[line, n] * (alpha if m[line, n] == 0 else ONE)
        for n in range(width):
            magnitude[n] = abs(inputs[line, n])
        for n in range(width):
            mask[n] = m[line, n]


@_kernel
def decay_inputs_backward(
    moved: Array, m: Array, d: Array, weight: Array, bias: Array, d_weight: Array, d_bias: Array
) -> None:
    for line in range(len(d)):
        for n in range(d.shape[1]):
            slope = -moved[line, n] * F((m[line, n] == 0) & (d[line, n] * weight[n] + bias[n] > 0))
            d_weight[n] += slope * d[line, n]
            d_bias[n] += slope


@_kernel
def times_inputs(grad: Array, inputs: Array, moved: Array) -> None:
    """The gradient of each decayed value times that value, through both itself and its magnitude."""
    width = moved.shape[1]
    for line in range(len(moved)):
        d_magnitude = grad[line, width:]
        for n in range(width):
            moved[line, n] = grad[line, n] * inputs[line, n] + d_magnitude[n] * abs(inputs[line, n])


@_kernel
def sum_over_steps(offset: Array, lines: Array) -> Array:
    totals = np.zeros((offset[1], lines.shape[1]), F)
    for t in range(len(offset) - 1):
        for s in range(offset[t + 1] - offset[t]):
            total, line = totals[s], lines[offset[t] + s]
            for n in range(len(line)):
                total[n] += line[n]
    return totals


@_kernel
def decay_states(rate: Array) -> None:
    flat = rate.reshape(-1)
    for index in range(len(flat)):
        flat[index] = _decay(flat[index])


@_kernel
def lstm_forward(
    offset: Array, gates: Array, recurrent: Array, alpha: Array, h_d: Array, c: Array, h: Array
) -> None:
    """`gates` arrives as the projected inputs and leaves activated. `h_d` is equation 4's decayed state."""
    size = h.shape[1]
    z, decay = gates.reshape(-1, 4, size), alpha.reshape(-1, 2, size)
    for t in range(len(offset) - 1):
        start, end = offset[t], offset[t + 1]
        back = _decay_and_project(offset, t, gates[start:end], recurrent, alpha, h_d, h)
        for line in range(start, end):
            for j in range(size):
                i, f, o = _sigmoid(z[line, 0, j]), _sigmoid(z[line, 1, j]), _sigmoid(z[line, 3, j])
                g = _tanh(z[line, 2, j])
                z[line, 0, j], z[line, 1, j], z[line, 2, j], z[line, 3, j] = i, f, g, o
            for j in range(size):
                c_d = decay[line, 1, j] * c[line - back, j] if t else ZERO  # equation 5
                cell = z[line, 1, j] * c_d + z[line, 0, j] * z[line, 2, j]
                c[line, j], h[line, j] = cell, z[line, 3, j] * _tanh(cell)


@_kernel
def lstm_backward(
    offset: Array,
    grad: Array,
    gates: Array,
    transposed: Array,
    alpha: Array,
    h_d: Array,
    c: Array,
    d_gates: Array,
    d_rate: Array,
) -> None:
    """From the gradient of every h to those of the gates' inputs and of the decay rates."""
    size = c.shape[1]
    z, dz = gates.reshape(-1, 4, size), d_gates.reshape(-1, 4, size)
    decay, d_decay = alpha.reshape(-1, 2, size), d_rate.reshape(-1, 2, size)
    d_h, d_c, zeros = np.zeros((offset[1], size), F), np.zeros((offset[1], size), F), np.zeros((1, size), F)
    for t in range(len(offset) - 2, -1, -1):
        start, end = offset[t], offset[t + 1]
        back, started = (start - offset[t - 1], ONE) if t else (0, ZERO)
        for line in range(start, end):
            s = line - start
            for j in range(size):
                i, g, o = z[line, 0, j], z[line, 2, j], z[line, 3, j]
                total, squashed = d_h[s, j] + grad[line, j], _tanh(c[line, j])
                cell = d_c[s, j] + total * o * (ONE - squashed * squashed)
                d_c[s, j], dz[line, 3, j] = cell, total * squashed * o * (ONE - o)
                dz[line, 0, j], dz[line, 2, j] = cell * g * i * (ONE - i), cell * i * (ONE - g * g)
            for j in range(size):
                f, alpha_c = z[line, 1, j], decay[line, 1, j]
                kept = d_c[s, j] * f * alpha_c
                moved = started * kept * c[line - back, j]
                dz[line, 1, j], d_decay[line, 1, j] = moved * (ONE - f), -moved * F(alpha_c < ONE)
                d_c[s, j] = _flush(kept)
        multiply(d_gates[start:end], False, transposed, zeros, d_h[: end - start])
        _through_decay(start, end, d_h, alpha, h_d, d_rate)


@_kernel
def gru_forward(
    offset: Array, gates: Array, recurrent: Array, alpha: Array, h_d: Array, c: Array, h: Array
) -> None:
    """As `lstm_forward`. `c` keeps the candidate's recurrent term, which the reset gate scales."""
    size = h.shape[1]
    product = np.empty((offset[1], 3 * size), F)
    z, extra = gates.reshape(-1, 3, size), product.reshape(-1, 3, size)
    for t in range(len(offset) - 1):
        start, end = offset[t], offset[t + 1]
        product.fill(0)
        _decay_and_project(offset, t, product[: end - start], recurrent, alpha, h_d, h)
        for line in range(start, end):
            s = line - start
            for j in range(size):
                z[line, 0, j] = _sigmoid(z[line, 0, j] + extra[s, 0, j])
                z[line, 1, j] = _sigmoid(z[line, 1, j] + extra[s, 1, j])
            for j in range(size):
                new = _tanh(z[line, 2, j] + z[line, 0, j] * extra[s, 2, j])
                z[line, 2, j], c[line, j] = new, extra[s, 2, j]
                h[line, j] = new + z[line, 1, j] * (h_d[line, j] - new)


@_kernel
def gru_backward(
    offset: Array,
    grad: Array,
    gates: Array,
    transposed: Array,
    alpha: Array,
    h_d: Array,
    c: Array,
    d_gates: Array,
    d_rate: Array,
    d_product: Array,
) -> None:
    """As `lstm_backward`. The recurrent product has its own gradient, because of the reset gate."""
    size = c.shape[1]
    z, dz, dp = gates.reshape(-1, 3, size), d_gates.reshape(-1, 3, size), d_product.reshape(-1, 3, size)
    d_h = np.zeros((offset[1], size), F)
    for t in range(len(offset) - 2, -1, -1):
        start, end = offset[t], offset[t + 1]
        for line in range(start, end):
            s = line - start
            for j in range(size):
                total, update, new = d_h[s, j] + grad[line, j], z[line, 1, j], z[line, 2, j]
                dz[line, 1, j] = dp[line, 1, j] = total * (h_d[line, j] - new) * update * (ONE - update)
                dz[line, 2, j], d_h[s, j] = total * (ONE - update) * (ONE - new * new), total * update
            for j in range(size):
                reset = z[line, 0, j]
                dp[line, 2, j] = passed = dz[line, 2, j] * reset
                dz[line, 0, j] = dp[line, 0, j] = passed * c[line, j] * (ONE - reset)
        multiply(d_product[start:end], False, transposed, d_h[: end - start], d_h[: end - start])
        _through_decay(start, end, d_h, alpha, h_d, d_rate)


@_kernel
def _decay_and_project(
    offset: Array, t: int, total: Array, recurrent: Array, alpha: Array, h_d: Array, h: Array
) -> int:
    """Decay h and add its product to `total`. Returns how many lines back the step before lies."""
    start, end = offset[t], offset[t + 1]
    if t == 0:
        h_d[:end].fill(0)
        return 0
    back = start - offset[t - 1]
    for line in range(start, end):
        for j in range(h.shape[1]):
            h_d[line, j] = alpha[line, j] * h[line - back, j]
    multiply(h_d[start:end], False, recurrent, total, total)
    return back


@_kernel
def _through_decay(start: int, end: int, d_h: Array, alpha: Array, h_d: Array, d_rate: Array) -> None:
    for line in range(start, end):
        s = line - start
        for j in range(d_h.shape[1]):
            d_rate[line, j] = -d_h[s, j] * h_d[line, j] * F(alpha[line, j] < ONE)
            d_h[s, j] = _flush(d_h[s, j] * alpha[line, j])


@_inlined
def _flush(x: F) -> F:
    """A vanishing gradient would become subnormal, and arithmetic on those is many times slower."""
    return ZERO if abs(x) < F(1e-18) else x
