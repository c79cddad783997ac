"""A cache line of floats as one numba value, so that short loops compile to vector instructions.

LLVM vectorises long loops by itself, but an online step is made of loops of a dozen or two, where
its set-up and remainder code cost more than the arithmetic. These types are portable: LLVM maps
them to whatever vectors the processor has. The functions work only inside compiled code.
"""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, overload, register_model
from numpy.typing import NDArray

LANES, SINGLE_LANES = 8, 16  # of float64, and of float32

# Intrinsics are handed numba's untyped compiler objects.
_intrinsic: Callable[[Callable[..., Any]], Callable[..., Any]] = intrinsic


class _LanesType(types.Type):
    """numba's cache must find this class by name, or it loads a copy that matches no operator."""


_lanes, _single_lanes = _LanesType(name="Lanes"), _LanesType(name="SingleLanes")
_OF = {types.float64: _lanes, types.float32: _single_lanes}
_VECTORS = {
    _lanes: ir.VectorType(ir.DoubleType(), LANES),
    _single_lanes: ir.VectorType(ir.FloatType(), SINGLE_LANES),
}
register_model(_LanesType)(lambda owner, kind: models.PrimitiveModel(owner, kind, _VECTORS[kind]))


def padded(matrix: NDArray[np.float64]) -> NDArray[np.float64]:
    """Copy a matrix with zero columns added, up to a whole number of lanes."""
    rows, columns = matrix.shape
    width = columns + -columns % LANES
    # A vector that straddles two cache lines takes two loads.
    memory = np.zeros(rows * width + LANES)
    start = -memory.ctypes.data // memory.itemsize % LANES
    result = memory[start : start + rows * width].reshape(rows, width)
    result[:, :columns] = matrix
    return result


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    matrix = context.make_array(kind)(context, builder, arguments[0])
    first = cgutils.get_item_pointer(context, builder, kind, matrix, arguments[1:3])
    return builder.bitcast(first, _VECTORS[_OF[kind.dtype]].as_pointer())


def _shuffle(builder: Any, vector: Any, order: list[int]) -> Any:
    indices = ir.VectorType(ir.IntType(32), len(order))
    return builder.shuffle_vector(vector, vector, indices(order))


@_intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """Read a row's lanes from `column` on, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        address = _address(context, builder, signature, arguments)
        return builder.load(address, align=4, typ=_VECTORS[signature.return_type])

    return _OF[matrix.dtype](matrix, types.intp, types.intp), generate


@_intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, value: Any) -> Any:
    """Write a row's lanes from `column` on, unchecked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)

    return types.void(matrix, types.intp, types.intp, _OF[matrix.dtype]), generate


@_intrinsic
def spread(typing: Any, number: Any) -> Any:
    """Put one number in every lane: as float32 if it is one, and otherwise as float64."""
    element = number if number == types.float32 else types.float64
    vector = _VECTORS[_OF[element]]

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(vector(None), arguments[0], ir.IntType(32)(0))
        return _shuffle(builder, first, [0] * vector.count)

    return _OF[element](element), generate


@_intrinsic
def add_square(typing: Any, base: Any, value: Any) -> Any:
    """`base + value * value`, never fused, so that every processor rounds it alike."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.fadd(arguments[0], builder.fmul(arguments[1], arguments[1]))

    return _lanes(_lanes, _lanes), generate


@_intrinsic
def where_less(typing: Any, left: Any, right: Any, then: Any, otherwise: Any) -> Any:
    """`np.where(left < right, then, otherwise)`."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", *arguments[:2]), *arguments[2:])

    return left(left, left, left, left), generate


def _reduction(combine: Callable[[Any, Any, Any], Any]) -> Callable[..., Any]:
    @_intrinsic
    def reduce(typing: Any, value: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            vector = arguments[0]
            for stride in (4, 2, 1):
                partners = _shuffle(builder, vector, [lane ^ stride for lane in range(LANES)])
                vector = combine(builder, vector, partners)
            return builder.extract_element(vector, ir.IntType(32)(0))

        return types.float64(_lanes), generate

    return reduce


total = _reduction(lambda builder, a, b: builder.fadd(a, b))
least = _reduction(lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b), a, b))


def _define(operators: list[Callable[..., Any]], instruction: str) -> None:
    @_intrinsic
    def apply(typing: Any, left: Any, right: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            return getattr(builder, instruction)(*arguments, flags=["contract"])

        return left(left, right), generate

    def choose(left, right):  # type: ignore[no-untyped-def]  # numba compares the signatures
        alike = left == right and left in _VECTORS
        return (lambda left, right: apply(left, right)) if alike else None

    for symbol in operators:
        overload(symbol)(choose)


_define([operator.add, operator.iadd], "fadd")
_define([operator.sub, operator.isub], "fsub")
_define([operator.mul], "fmul")
_define([operator.truediv], "fdiv")
