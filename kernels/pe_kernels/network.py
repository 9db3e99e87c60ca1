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

from typing import Any

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic
from numba.np.arrayobj import populate_array

from pe_kernels.jit import inline_with, kernel
from pe_kernels.simd import prefetch

Arrays = tuple[np.ndarray, ...]

# Beyond this the logistic function is 0 or 1, to single precision.
_SATURATED = 16.0
# So many rows stay in the cache while they are turned into columns.
_GATHERED_ROWS = 32
_LINE = 16  # numbers in a cache line

llvmlite.binding.add_symbol(
    "pe_sgemm", get_cython_function_address("scipy.linalg.cython_blas", "sgemm")
)


@kernel
def run_forward(
    states: Arrays, reads: Arrays, units: Arrays, inputs: np.ndarray, rows: np.ndarray
) -> None:
    """At these rows of the inputs. The last layer also reads them, if it has the weights to."""
    first, last, width = reads[0], len(states) - 1, inputs.shape[1]
    entries = _flat(inputs)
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
        sources, shortcut = _flat(first), _flat(reads[last][units[last - 1].shape[1] : -1])
        for at in range(len(shortcut)):
            shortcut[at] = sources[at]
    for layer in range(len(states)):
        _multiply(states[layer][0].T, reads[layer], units[layer][0])
        if layer < last:
            sums, bends = _flat(units[layer][0]), _flat(units[layer][1])
            outputs = _flat(reads[layer + 1])
            for at in range(len(sums)):
                gate = _logistic(sums[at])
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
        _multiply(reads[layer], slopes.T, state[4])
        if layer:
            earlier = units[layer - 1]
            _multiply(state[0][: earlier.shape[1]], slopes, earlier[0])
            products, bends = _flat(earlier[0]), _flat(earlier[1])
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
        _multiply(gradient, gradient.T, left[2])
        _multiply(gradient.T, gradient, right[2])
        _approach(left[0], left[2], 0.05)
        _approach(right[0], right[2], 0.05)
    _multiply(left[1].T, momentum, half)
    _multiply(half, right[1], moves)
    _multiply(left[1].T, gradient, half)
    _multiply(half, right[1], gradient)
    weights, squares, turned, steps = (
        _flat(state[0]),
        _flat(state[3]),
        _flat(gradient),
        _flat(moves),
    )
    share, one = np.float32(max(0.05, 1 / update)), np.float32(1)
    for at in range(len(steps)):
        squares[at] += share * (turned[at] * turned[at] - squares[at])
        steps[at] = min(max(steps[at] / (np.sqrt(squares[at]) + np.float32(1e-9)), -one), one)
    _multiply(left[1], moves, half)
    _multiply(half, right[1].T, moves)
    for at in range(len(steps)):
        weights[at] -= np.float32(rate) * (np.float32(decay) * weights[at] + steps[at])


@inline_with("contract")
def _logistic(value: Any) -> Any:
    """exp(−x) is a series for exp(−x / 32), squared five times, which lets the loop vectorise."""
    small = min(max(value, np.float32(-_SATURATED)), np.float32(_SATURATED)) * np.float32(-1 / 32)
    power = np.float32(1 / 720)
    for term in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        power = power * small + np.float32(term)
    for _ in range(5):
        power *= power
    return np.float32(1) / (np.float32(1) + power)


@inline_with("contract")
def _approach(mean: np.ndarray, latest: np.ndarray, share: float) -> None:
    means, news = _flat(mean), _flat(latest)
    for at in range(len(means)):
        means[at] += np.float32(share) * (news[at] - means[at])


@intrinsic
def _flat(typing: Any, matrix: Any) -> Any:
    """Its entries as one row, since a long loop vectorises better than many short ones."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole = context.make_array(matrix)(context, builder, args[0])
        flat, size = context.make_array(signature.return_type)(context, builder), whole.itemsize
        populate_array(flat, whole.data, [whole.nitems], [size], size, meminfo=None)
        return flat._getvalue()

    return (matrix.copy(ndim=1)(matrix), build) if matrix.layout == "C" else None


@intrinsic
def _multiply(typing: Any, left: Any, right: Any, out: Any) -> Any:
    """out = left @ right, by SciPy's BLAS, for matrices that are whole or transposed. Numba's own
    `dot` needs reference counts."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def address(value: Any) -> Any:
            return builder.bitcast(cgutils.alloca_once_value(builder, value), cgutils.voidptr_t)

        flags, sizes, places = [], [], []
        for kind, value in zip(signature.args, args, strict=True):
            array, is_turned = context.make_array(kind)(context, builder, value), kind.layout == "F"
            shape = cgutils.unpack_tuple(builder, array.shape)
            flags.append(address(ir.IntType(8)(ord("T" if is_turned else "N"))))
            sizes.append([address(builder.trunc(each, ir.IntType(32))) for each in shape])
            places.append(
                (builder.bitcast(array.data, cgutils.voidptr_t), sizes[-1][not is_turned])
            )
        # BLAS reads by columns, so it is asked for outᵀ = rightᵀ leftᵀ.
        one, zero = (address(ir.FloatType()(each)) for each in (1, 0))
        given = [flags[1], flags[0], *sizes[2][::-1], sizes[0][1]]
        given += [one, *places[1], *places[0], zero, *places[2]]
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(given))
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "pe_sgemm"), given)

    is_whole = {left.layout, right.layout} <= {"C", "F"} and out.layout == "C"
    return (types.void(left, right, out), build) if is_whole else None
