"""Single-precision arithmetic that the kernels of networks and of features share."""

from typing import Any

import llvmlite.binding
import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import get_cython_function_address, intrinsic
from numba.np.arrayobj import populate_array

from pe_kernels.jit import inline, inline_with

# Beyond this the logistic function is 0 or 1, to single precision.
_SATURATED = 16.0

llvmlite.binding.add_symbol(
    "pe_sgemm", get_cython_function_address("scipy.linalg.cython_blas", "sgemm")
)


@inline_with("contract")
def logistic(value: Any) -> Any:
    """exp(−x) is a series for exp(−x / 32), squared five times, which lets the loop vectorise."""
    small = min(max(value, np.float32(-_SATURATED)), np.float32(_SATURATED)) * np.float32(-1 / 32)
    power = np.float32(1 / 720)
    for term in (1 / 120, 1 / 24, 1 / 6, 1 / 2, 1.0, 1.0):
        power = power * small + np.float32(term)
    for _ in range(5):
        power *= power
    return np.float32(1) / (np.float32(1) + power)


@intrinsic
def flat(typing: Any, matrix: Any) -> Any:
    """Its entries as one row, since a long loop vectorises better than many short ones."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        whole = context.make_array(matrix)(context, builder, args[0])
        row, size = context.make_array(signature.return_type)(context, builder), whole.itemsize
        populate_array(row, whole.data, [whole.nitems], [size], size, meminfo=None)
        return row._getvalue()

    return (matrix.copy(ndim=1)(matrix), build) if matrix.layout == "C" else None


@inline
def multiply(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out = left @ right."""
    _gemm(left, right, np.float32(0), out)


@inline
def add_product(left: np.ndarray, right: np.ndarray, out: np.ndarray) -> None:
    """out += left @ right."""
    _gemm(left, right, np.float32(1), out)


@intrinsic
def _gemm(typing: Any, left: Any, right: Any, kept: Any, out: Any) -> Any:
    """out = left @ right + kept × out, by SciPy's BLAS. Numba's own `dot` needs reference counts.

    Each matrix is whole, transposed, or a run of the columns of a whole one.
    """

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        def address(value: Any) -> Any:
            return builder.bitcast(cgutils.alloca_once_value(builder, value), cgutils.voidptr_t)

        def number(value: Any) -> Any:
            return address(builder.trunc(value, ir.IntType(32)))

        flags, sizes, places = [], [], []
        for kind, value in zip((left, right, out), (*args[:2], args[3]), strict=True):
            array, is_turned = context.make_array(kind)(context, builder, value), kind.layout == "F"
            shape = cgutils.unpack_tuple(builder, array.shape)
            pitch = shape[not is_turned]
            if kind.layout == "A":
                stride = builder.sdiv(builder.extract_value(array.strides, 0), array.itemsize)
                pitch = builder.select(builder.icmp_signed(">", stride, pitch), stride, pitch)
            flags.append(address(ir.IntType(8)(ord("T" if is_turned else "N"))))
            sizes.append([number(each) for each in shape])
            places.append((builder.bitcast(array.data, cgutils.voidptr_t), number(pitch)))
        # BLAS reads by columns, so it is asked for outᵀ = rightᵀ leftᵀ.
        given = [flags[1], flags[0], *sizes[2][::-1], sizes[0][1], address(ir.FloatType()(1))]
        given += [*places[1], *places[0], address(args[2]), *places[2]]
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(given))
        builder.call(cgutils.get_or_insert_function(builder.module, kind, "pe_sgemm"), given)

    is_single = left.dtype == right.dtype == out.dtype == types.float32
    return (types.void(left, right, kept, out), build) if is_single and out.layout != "F" else None
