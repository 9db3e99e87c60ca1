"""Vector and prefetch primitives, in LLVM's portable forms. None checks bounds.

`Lanes` is a few floats that move as one value. LLVM splits it to fit the CPU's registers.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from pe_kernels.layout import GROUP

# How many numbers `first_largest` looks at.
FAN = 32

_DOUBLE, _INT = ir.DoubleType(), ir.IntType(32)
_FUSE = ("contract",)


class Lanes(types.Type):
    def __init__(self, count: int, dtype: Any = types.float64) -> None:
        self.count, self.dtype = count, dtype
        super().__init__(f"Lanes({count}, {dtype})")


@register_model(Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Lanes) -> None:
        element = manager.lookup(kind.dtype).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.count))


def _address(context: Any, builder: Any, signature: Any, args: Any, count: int = 0) -> Any:
    """Of element args[1] of the array args[0]; as a pointer to `count` of them, if given."""
    data = context.make_array(signature.args[0])(context, builder, args[0]).data
    index = context.cast(builder, args[1], signature.args[1], types.intp)
    pointer = builder.gep(data, [index], inbounds=True)
    element = context.get_value_type(signature.args[0].dtype)
    return (
        builder.bitcast(pointer, ir.VectorType(element, count).as_pointer()) if count else pointer
    )


def _shuffle(builder: Any, vector: Any, picks: list[int]) -> Any:
    mask = ir.Constant(ir.VectorType(_INT, len(picks)), picks)
    return builder.shuffle_vector(vector, vector, mask)


def _broadcast(builder: Any, value: Any, count: int) -> Any:
    if isinstance(value.type, ir.VectorType):
        return value
    single = builder.insert_element(ir.Constant(ir.VectorType(value.type, 1), None), value, _INT(0))
    return _shuffle(builder, single, [0] * count)


def _call(builder: Any, name: str, result: Any, *args: Any) -> Any:
    kind = ir.FunctionType(result, [argument.type for argument in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, kind, name), args)


@intrinsic
def at(typing: Any, array: Any, index: Any) -> Any:
    """array[index], without the test for a negative index."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.load(_address(context, builder, signature, args))

    return array.dtype(array, index), build


@intrinsic
def count_of(typing: Any, count: Any) -> Any:
    """An integer as it is, or a tuple's length as a constant that loops can be unrolled by."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        is_tuple = isinstance(count, types.BaseTuple)
        return context.get_constant(types.intp, len(count)) if is_tuple else args[0]

    return types.intp(count), build


@intrinsic
def prefetch(typing: Any, array: Any, index: Any) -> Any:
    """Start to fetch the cache line of array[index]."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        line = builder.bitcast(_address(context, builder, signature, args), cgutils.voidptr_t)
        _call(builder, "llvm.prefetch.p0", ir.VoidType(), line, _INT(0), _INT(3), _INT(1))

    return types.void(array, index), build


@intrinsic
def pack(typing: Any, values: Any) -> Any:
    """A tuple of floats as lanes."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = ir.Constant(ir.VectorType(_DOUBLE, values.count), None)
        for lane, value in enumerate(cgutils.unpack_tuple(builder, args[0])):
            vector = builder.insert_element(vector, value, _INT(lane))
        return vector

    return Lanes(values.count)(types.UniTuple(types.float64, values.count)), build


@intrinsic
def unpack(typing: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        values = [builder.extract_element(args[0], _INT(lane)) for lane in range(lanes.count)]
        return context.make_tuple(builder, signature.return_type, values)

    return types.UniTuple(types.float64, lanes.count)(lanes), build


@intrinsic
def load(typing: Any, array: Any, index: Any, like: Any) -> Any:
    """As many lanes as `like` has, from array[index] on."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _address(context, builder, signature, args, like.count)
        return builder.load(pointer, align=like.dtype.bitwidth // 8)

    return like(array, index, like), build


@intrinsic
def store(typing: Any, array: Any, index: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, args: Any) -> None:
        pointer = _address(context, builder, signature, args, lanes.count)
        builder.store(args[2], pointer, align=lanes.dtype.bitwidth // 8)

    return types.void(array, index, lanes), build


@intrinsic
def multiply_add(typing: Any, factor: Any, lanes: Any, addend: Any) -> Any:
    """factor × lanes + addend, where `factor` is lanes or one float."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        factors = _broadcast(builder, args[0], lanes.count)
        # LLVM may fuse the two, or drop a factor of one.
        return builder.fadd(builder.fmul(factors, args[1], flags=_FUSE), args[2], flags=_FUSE)

    return lanes(factor if factor == lanes else lanes.dtype, lanes, lanes), build


@intrinsic
def zero_line(typing: Any, array: Any) -> Any:
    """Zeros of the array's type, as many as fill a cache line."""
    kind = Lanes(GROUP * 64 // array.dtype.bitwidth, array.dtype)

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return ir.Constant(context.get_value_type(kind), None)

    return kind(array), build


@intrinsic
def add_squared_gap(typing: Any, lanes: Any, number: Any, total: Any) -> Any:
    """total + (lanes − number)²."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        gap = builder.fsub(args[0], _broadcast(builder, args[1], lanes.count))
        return builder.fadd(builder.fmul(gap, gap, flags=_FUSE), args[2], flags=_FUSE)

    return lanes(lanes, lanes.dtype, lanes), build


@intrinsic
def spread(typing: Any, lanes: Any) -> Any:
    """Each lane GROUP times: (a, b) becomes (a, …, a, b, …, b)."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _shuffle(builder, args[0], [lane // GROUP for lane in range(lanes.count * GROUP)])

    return Lanes(lanes.count * GROUP)(lanes), build


@intrinsic
def collapse(typing: Any, lanes: Any) -> Any:
    """The sum of each GROUP lanes in turn: the shape that `spread` began with."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        vector = args[0]
        while (count := vector.type.count) > lanes.count // GROUP:
            halves = (_shuffle(builder, vector, list(range(first, count, 2))) for first in (0, 1))
            vector = builder.fadd(*halves)
        return vector

    return Lanes(lanes.count // GROUP)(lanes), build


@intrinsic
def load_group(typing: Any, array: Any, index: Any, count: Any, like: Any) -> Any:
    """`count` doubles from array[index] on, padded with zeros to GROUP, repeated to fill `like`."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        pointer = _address(context, builder, signature, args, GROUP)
        numbers = ir.Constant(ir.VectorType(args[2].type, GROUP), list(range(GROUP)))
        mask = builder.icmp_signed("<", numbers, _broadcast(builder, args[2], GROUP))
        zeros = ir.Constant(ir.VectorType(_DOUBLE, GROUP), None)
        name = f"llvm.masked.load.v{GROUP}f64.p0"
        group = _call(builder, name, zeros.type, pointer, _INT(8), mask, zeros)
        return _shuffle(builder, group, [lane % GROUP for lane in range(like.count)])

    return like(array, index, types.intp, like), build


@intrinsic
def first_largest(typing: Any, array: Any, index: Any) -> Any:
    """(offset, magnitude) of the first largest magnitude among FAN doubles from array[index] on."""

    def build(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        # Without their sign, doubles sort as their bits do, and integers need no care for NaN.
        word, flags = ir.IntType(64), ir.IntType(FAN)
        vector = builder.load(_address(context, builder, signature, args, FAN), align=8)
        bits = builder.bitcast(vector, ir.VectorType(word, FAN))
        bits = builder.and_(bits, _broadcast(builder, word(2**63 - 1), FAN))
        top = _call(builder, f"llvm.vector.reduce.smax.v{FAN}i64", word, bits)
        hits = builder.bitcast(
            builder.icmp_signed("==", bits, _broadcast(builder, top, FAN)), flags
        )
        offset = builder.zext(builder.cttz(hits, cgutils.true_bit), word)
        return context.make_tuple(
            builder, signature.return_type, (offset, builder.bitcast(top, _DOUBLE))
        )

    return types.Tuple((types.int64, types.float64))(array, index), build
