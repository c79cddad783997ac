"""Sixteen floats that a kernel holds in registers.

A dozen columns are too few for the compiler to vectorise a loop over them. These operations name
LLVM's own vector type, which it lowers to whatever the processor has. They check no bounds and
take C-contiguous float64 matrices. After editing them, delete numba's cache (`__pycache__`).
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

LANES = 16
_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_FUSE = ("contract",)


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name="Lanes")


class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


register_model(_LanesType)(_LanesModel)
_lanes = _LanesType()


def _address(context: Any, builder: Any, matrix_type: Any, arguments: Any) -> Any:
    matrix = context.make_array(matrix_type)(context, builder, arguments[0])
    pointer = cgutils.get_item_pointer(context, builder, matrix_type, matrix, arguments[1:3])
    return builder.bitcast(pointer, _VECTOR.as_pointer())


def _pick(builder: Any, vector: Any, indices: Any) -> Any:
    mask = ir.Constant(ir.VectorType(ir.IntType(32), len(indices)), list(indices))
    return builder.shuffle_vector(vector, vector, mask)


def _zeros(typing: Any) -> Any:
    # Adding to negative zero changes nothing, so the compiler may drop the first addition.
    return _lanes(), lambda *_: ir.Constant(_VECTOR, [-0.0] * LANES)


def _load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, matrix, arguments), align=8)

    return _lanes(matrix, types.intp, types.intp), generate


def _store(typing: Any, matrix: Any, row: Any, column: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        builder.store(arguments[3], _address(context, builder, matrix, arguments), align=8)

    return types.void(matrix, types.intp, types.intp, _lanes), generate


def _add_scaled(typing: Any, base: Any, scale: Any, values: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(ir.Constant(_VECTOR, None), arguments[1], ir.IntType(32)(0))
        product = builder.fmul(_pick(builder, first, [0] * LANES), arguments[2], flags=_FUSE)
        return builder.fadd(arguments[0], product, flags=_FUSE)

    return _lanes(_lanes, types.float64, _lanes), generate


def _dot(typing: Any, left: Any, right: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        terms = builder.fmul(*arguments)
        while (half := terms.type.count // 2) > 0:
            halves = (
                _pick(builder, terms, range(half)),
                _pick(builder, terms, range(half, 2 * half)),
            )
            terms = builder.fadd(*halves)
        return builder.extract_element(terms, ir.IntType(32)(0))

    return types.float64(_lanes, _lanes), generate


zeros = intrinsic(_zeros)  # ()
load = intrinsic(_load)  # (matrix, row, column)
store = intrinsic(_store)  # (matrix, row, column, values)
add_scaled = intrinsic(_add_scaled)  # (base, scale, values) -> base + scale * values
dot = intrinsic(_dot)  # (left, right)
