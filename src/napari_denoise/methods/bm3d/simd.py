"""Explicit vectors of float32 for numba. LLVM lowers them to AVX-512, AVX2 or NEON.

An 8x8 block is one vector of 64 lanes, row by row, so the kernels read like their equations.
Offsets count elements of a C-contiguous array, and are not checked.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import extending, types
from numba.core import cgutils
from numba.extending import models, overload, register_model

# numba's own annotation keeps the typing context among the caller's arguments.
intrinsic: Any = extending.intrinsic
_FLOAT, _INT = ir.FloatType(), ir.IntType(32)


class Vector(types.Type):
    def __init__(self, lanes: int) -> None:
        self.lanes = lanes
        super().__init__(f"Vector{lanes}")


@register_model(Vector)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, vector: Vector) -> None:
        super().__init__(manager, vector, ir.VectorType(_FLOAT, vector.lanes))


ROW, BLOCK = Vector(16), Vector(64)


def _operation(result: Any, *arguments: Any) -> Callable[[Callable[..., Any]], Any]:
    """Type an intrinsic whose body is `emit(builder, *values)`; arrays arrive as pointers."""

    def wrap(emit: Callable[..., Any]) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            unpacked = [
                context.make_array(kind)(context, builder, value).data
                if isinstance(kind, types.Array)
                else value
                for kind, value in zip(signature.args, values, strict=True)
            ]
            emitted = emit(builder, *unpacked)
            return context.get_dummy_value() if result is types.none else emitted

        return result(*arguments), generate

    return wrap


def _integers(values: Sequence[int]) -> Any:
    return ir.Constant(ir.VectorType(_INT, len(values)), list(values))


def _shuffle(builder: Any, vector: Any, lanes: Sequence[int], other: Any = None) -> Any:
    return builder.shuffle_vector(vector, vector if other is None else other, _integers(lanes))


def _spread(builder: Any, scalar: Any, lanes: int) -> Any:
    single = builder.insert_element(ir.VectorType(scalar.type, 1)(None), scalar, _INT(0))
    return _shuffle(builder, single, [0] * lanes)


def _join(builder: Any, parts: list[Any]) -> Any:
    while len(parts) > 1:
        lanes = range(2 * parts[0].type.count)
        parts = [
            _shuffle(builder, a, lanes, b) for a, b in zip(parts[::2], parts[1::2], strict=True)
        ]
    return parts[0]


def _address(builder: Any, data: Any, offset: Any, lanes: int) -> Any:
    return builder.bitcast(builder.gep(data, [offset]), ir.VectorType(_FLOAT, lanes).as_pointer())


def _row_addresses(builder: Any, data: Any, offset: Any, stride: Any) -> list[Any]:
    starts = [builder.add(offset, builder.mul(stride, stride.type(row))) for row in range(8)]
    return [_address(builder, data, start, 8) for start in starts]


def _loader(vector: Vector) -> Any:
    @intrinsic
    def load(_: Any, array: Any, offset: Any) -> Any:
        return _operation(vector, array, types.intp)(
            lambda builder, data, at: builder.load(
                _address(builder, data, at, vector.lanes), align=4
            )
        )

    return load


load_row, load_block = _loader(ROW), _loader(BLOCK)


@intrinsic
def store(_: Any, array: Any, offset: Any, vector: Any) -> Any:
    return _operation(types.none, array, types.intp, vector)(
        lambda builder, data, at, value: builder.store(
            value, _address(builder, data, at, vector.lanes), align=4
        )
    )


@intrinsic
def read_patch(_: Any, image: Any, offset: Any, stride: Any) -> Any:
    """The 8x8 patch whose top left pixel is at `offset`."""

    @_operation(BLOCK, image, types.intp, types.intp)
    def read(builder: Any, *place: Any) -> Any:
        rows = [builder.load(row, align=4) for row in _row_addresses(builder, *place)]
        return _join(builder, rows)

    return read


@intrinsic
def add_patch(_: Any, image: Any, offset: Any, stride: Any, block: Any) -> Any:
    @_operation(types.none, image, types.intp, types.intp, BLOCK)
    def add(builder: Any, data: Any, at: Any, step: Any, value: Any) -> None:
        for number, row in enumerate(_row_addresses(builder, data, at, step)):
            part = _shuffle(builder, value, range(8 * number, 8 * number + 8))
            builder.store(builder.fadd(builder.load(row, align=4), part), row, align=4)

    return add


@intrinsic
def transform(_: Any, block: Any, table: Any) -> Any:
    """`M @ block @ M.T`, where `table` is `transform_table(M)`."""

    @_operation(BLOCK, BLOCK, table)
    def multiply(builder: Any, value: Any, data: Any) -> Any:
        for side in range(2):
            total = None
            for k in range(8):
                lanes = [8 * k + i % 8 if side == 0 else i - i % 8 + k for i in range(64)]
                weights = _address(builder, data, _INT(64 * (8 * side + k)), 64)
                term = builder.fmul(
                    _shuffle(builder, value, lanes), builder.load(weights, align=4), flags=["fast"]
                )
                total = term if total is None else builder.fadd(total, term, flags=["fast"])
            value = total
        return value

    return multiply


@intrinsic
def exceeds(_: Any, left: Any, right: Any) -> Any:
    """1 in the lanes where left > right, and 0 elsewhere."""
    return _operation(left, left, right)(
        lambda builder, a, b: builder.select(
            builder.fcmp_ordered(">", a, b), a.type([1.0] * left.lanes), a.type(None)
        )
    )


@intrinsic
def total(_: Any, vector: Any) -> Any:
    @_operation(types.float32, vector)
    def add_halves(builder: Any, value: Any) -> Any:
        while (lanes := value.type.count) > 1:
            halves = range(lanes // 2), range(lanes // 2, lanes)
            value = builder.fadd(*(_shuffle(builder, value, half) for half in halves))
        return builder.extract_element(value, _INT(0))

    return add_halves


def _ordered(builder: Any, a: Any, b: Any) -> tuple[Any, Any]:
    is_less = builder.icmp_signed("<", a, b)
    return builder.select(is_less, a, b), builder.select(is_less, b, a)


POSITION_MASK = 2**11 - 1


@intrinsic
def store_smallest(_: Any, keys: Any, distances: Any, offset: Any, rows: Any) -> Any:
    """Write to `keys`, in rising order, the four smallest distances of each of the 16 lanes.

    A key is the distance's bits with its position in the lowest eleven, so that it sorts as an
    integer with no branch.
    """

    @_operation(types.none, keys, distances, types.intp, types.intp)
    def select(builder: Any, output: Any, data: Any, at: Any, count: Any) -> None:
        kept = [cgutils.alloca_once_value(builder, _integers([2**31 - 1] * 16)) for _ in range(4)]
        with cgutils.for_range(builder, count) as loop:
            start = builder.mul(loop.index, count.type(16))
            row = builder.load(_address(builder, data, builder.add(at, start), 16), align=4)
            bits = builder.bitcast(row, ir.VectorType(_INT, 16))
            positions = builder.add(
                _spread(builder, builder.trunc(start, _INT), 16), _integers(range(16))
            )
            key = builder.or_(builder.and_(bits, _integers([~POSITION_MASK] * 16)), positions)
            for slot in kept:
                smaller, key = _ordered(builder, builder.load(slot), key)
                builder.store(smaller, slot)
        result = _bitonic_sort(builder, _join(builder, [builder.load(slot) for slot in kept]))
        builder.store(result, builder.bitcast(output, result.type.as_pointer()), align=4)

    return select


def _bitonic_sort(builder: Any, vector: Any) -> Any:
    lanes = range(64)
    for level in range(1, 7):
        for gap in (2**power for power in reversed(range(level))):
            partners = _shuffle(builder, vector, [i ^ gap for i in lanes])
            low, high = _ordered(builder, vector, partners)
            wants_high = [bool(i & gap) != bool(i & 2**level) for i in lanes]
            vector = _shuffle(builder, low, [i + 64 * wants_high[i] for i in lanes], high)
    return vector


def _define_arithmetic(operators: Sequence[Any], instruction: str) -> None:
    @intrinsic
    def apply(_: Any, left: Any, right: Any) -> Any:
        is_vector = isinstance(right, Vector)
        return _operation(left, left, right if is_vector else types.float32)(
            lambda builder, a, b: getattr(builder, instruction)(
                a, b if is_vector else _spread(builder, b, left.lanes), flags=["contract"]
            )
        )

    def choose(left: Any, right: Any) -> Any:
        def implementation(left: Any, right: Any) -> Any:
            return apply(left, right)

        return implementation if isinstance(left, Vector) else None

    for each in operators:
        overload(each)(choose)


_define_arithmetic([operator.add, operator.iadd], "fadd")
_define_arithmetic([operator.sub], "fsub")
_define_arithmetic([operator.mul], "fmul")
_define_arithmetic([operator.truediv], "fdiv")
