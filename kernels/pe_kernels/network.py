"""One update of a small neural network, in single precision.

Such layers are too small for NumPy, which spends longer between its calls than in them, and holds
the GIL meanwhile. Each tuple has an array for each layer:

- `states`, (7, inputs + 1, outputs): the weights with the bias last, their average, the momentum,
  the mean squares, the gradient, and two for scratch.
- `reads`, (inputs + 1, batch): what enters the layer, and a 1.
- `units`, (2, outputs, batch): its sums, and the derivatives of its outputs in them.
- `lefts` and `rights`, (3, size, size): the spread of the gradient's rows or columns, the main axes
  of that, and scratch.
"""

import numpy as np

from pe_kernels.jit import inline_with, kernel
from pe_kernels.simd import prefetch
from pe_kernels.single import flat, logistic, multiply

Arrays = tuple[np.ndarray, ...]

# So many rows stay in the cache while they are turned into columns.
_GATHERED_ROWS = 32
_LINE = 16  # numbers in a cache line


@kernel
def run_forward(
    states: Arrays, reads: Arrays, units: Arrays, inputs: np.ndarray, rows: np.ndarray
) -> None:
    """At these rows of the inputs. The last layer also reads them, if it has the weights to."""
    first, last, width = reads[0], len(states) - 1, inputs.shape[1]
    entries = flat(inputs)
    for start in range(0, len(rows), _GATHERED_ROWS):
        some = rows[start : start + _GATHERED_ROWS]
        for row in rows[start + _GATHERED_ROWS : start + 2 * _GATHERED_ROWS]:
            for column in range(0, width + _LINE - 1, _LINE):
                prefetch(entries, row * width + min(column, width - 1))
        for column in range(width):
            out = first[column, start:]
            for place in range(len(some)):
                out[place] = inputs[np.uintp(some[place]), column]
    if last:
        sources, shortcut = flat(first), flat(reads[last][units[last - 1].shape[1] : -1])
        for at in range(len(shortcut)):
            shortcut[at] = sources[at]
    for layer in range(len(states)):
        multiply(states[layer][0].T, reads[layer], units[layer][0])
        if layer < last:
            sums, bends = flat(units[layer][0]), flat(units[layer][1])
            outputs = flat(reads[layer + 1])
            for at in range(len(sums)):
                gate = logistic(sums[at])
                outputs[at] = output = sums[at] * gate
                bends[at] = gate + output * (np.float32(1) - gate)


@kernel
def run_backward(
    states: Arrays,
    reads: Arrays,
    units: Arrays,
    lefts: Arrays,
    rights: Arrays,
    update: int,
    rate: float,
    decay: float,
    window: float,
) -> None:
    """The last layer's sums have been replaced by the loss's slopes in them."""
    for layer in range(len(states) - 1, -1, -1):
        state, slopes = states[layer], units[layer][0]
        multiply(reads[layer], slopes.T, state[4])
        if layer:
            earlier = units[layer - 1]
            multiply(state[0][: earlier.shape[1]], slopes, earlier[0])
            products, bends = flat(earlier[0]), flat(earlier[1])
            for at in range(len(products)):
                products[at] *= bends[at]
        _soap_step(state, lefts[layer], rights[layer], update, rate, decay)
        _approach(state[1], state[0], 1 / window)


@inline_with("contract")
def _soap_step(
    state: np.ndarray, left: np.ndarray, right: np.ndarray, update: int, rate: float, decay: float
) -> None:
    momentum, gradient, half, moves = state[2], state[4], state[5], state[6]
    _approach(momentum, gradient, 0.1)
    if update % 2 == 0:
        multiply(gradient, gradient.T, left[2])
        multiply(gradient.T, gradient, right[2])
        _approach(left[0], left[2], 0.05)
        _approach(right[0], right[2], 0.05)
    multiply(left[1].T, momentum, half)
    multiply(half, right[1], moves)
    multiply(left[1].T, gradient, half)
    multiply(half, right[1], gradient)
    weights, squares, turned, steps = (
        flat(state[0]),
        flat(state[3]),
        flat(gradient),
        flat(moves),
    )
    share, one = np.float32(max(0.05, 1 / update)), np.float32(1)
    for at in range(len(steps)):
        squares[at] += share * (turned[at] * turned[at] - squares[at])
        steps[at] = min(max(steps[at] / (np.sqrt(squares[at]) + np.float32(1e-9)), -one), one)
    multiply(left[1], moves, half)
    multiply(half, right[1].T, moves)
    for at in range(len(steps)):
        weights[at] -= np.float32(rate) * (np.float32(decay) * weights[at] + steps[at])


@inline_with("contract")
def _approach(mean: np.ndarray, latest: np.ndarray, share: float) -> None:
    means, news = flat(mean), flat(latest)
    for at in range(len(means)):
        means[at] += np.float32(share) * (news[at] - means[at])
