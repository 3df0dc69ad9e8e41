"""A vector of LANES floats for Numba, which cannot otherwise keep a tile of sums in registers.

LLVM maps it to whatever vector unit the processor has. Indices are not checked.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from handwire_kernels.context_layout import LANES

_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


def _pointer(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    """To `array[index]`, from the first two arguments."""
    array = context.make_array(signature.args[0])(context, builder, arguments[0])
    return builder.bitcast(builder.gep(array.data, [arguments[1]]), _VECTOR.as_pointer())


def _spread(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _load(_: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_pointer(context, builder, signature, arguments), align=4)

    return _LANES(array, types.intp), build


def _store(_: Any, array: Any, index: Any, lanes: Any, floor: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        values, floors = arguments[2], _spread(builder, arguments[3])
        raised = builder.select(builder.fcmp_ordered(">", values, floors), values, floors)
        builder.store(raised, _pointer(context, builder, signature, arguments), align=4)

    return types.void(array, types.intp, _LANES, types.float32), build


def _add_scaled(_: Any, sums: Any, lanes: Any, scale: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
        fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
        return builder.call(fused, [arguments[1], _spread(builder, arguments[2]), arguments[0]])

    return _LANES(_LANES, _LANES, types.float32), build


load: Callable[..., Any] = intrinsic(_load)  # (flat float32 array, index)
store: Callable[..., None] = intrinsic(_store)  # (array, index, lanes, floor)
add_scaled: Callable[..., Any] = intrinsic(_add_scaled)  # (sums, lanes, scale)
