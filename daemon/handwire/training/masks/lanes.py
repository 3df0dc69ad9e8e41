"""A vector of LANES floats for Numba, which cannot otherwise keep a tile of sums in registers.

A *tile* is TILE such vectors. LLVM maps them to whatever vector unit the processor has.
Indices are not checked.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from handwire.estimators.masks.network import LANES, TILE

_VECTOR = ir.VectorType(ir.FloatType(), LANES)


class _LanesType(types.Type):  # type: ignore[misc]
    def __init__(self) -> None:
        super().__init__(name="Lanes")


_LANES = _LanesType()
register_model(_LanesType)(lambda manager, kind: models.PrimitiveModel(manager, kind, _VECTOR))


_TILE = types.UniTuple(_LANES, TILE)


def _elements(
    context: Any, builder: Any, kind: Any, array: Any, index: Any, apart: Any = None
) -> Any:
    """Return a pointer to `array[index]`, or TILE pointers that are `apart` from each other."""
    first = builder.gep(context.make_array(kind)(context, builder, array).data, [index])
    if apart is None:
        return first
    return [builder.gep(first, [builder.mul(apart, apart.type(i))]) for i in range(TILE)]


def _spread(builder: Any, scalar: Any) -> Any:
    first = builder.insert_element(_VECTOR(ir.Undefined), scalar, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))


def _read(builder: Any, element: Any) -> Any:
    return builder.load(builder.bitcast(element, _VECTOR.as_pointer()), align=4)


def _write(builder: Any, element: Any, lanes: Any, floor: Any) -> None:
    floors = _spread(builder, floor)
    raised = builder.select(builder.fcmp_ordered(">", lanes, floors), lanes, floors)
    builder.store(raised, builder.bitcast(element, _VECTOR.as_pointer()), align=4)


def _fused(builder: Any, sums: Any, lanes: Any, scale: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * 3)
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{LANES}f32")
    return builder.call(function, [lanes, _spread(builder, scale), sums])


def _load(_: Any, array: Any, index: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _read(builder, _elements(context, builder, array, *arguments))

    return _LANES(array, types.intp), build


def _store(_: Any, array: Any, index: Any, lanes: Any, floor: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        _write(builder, _elements(context, builder, array, *arguments[:2]), *arguments[2:])

    return types.void(array, types.intp, _LANES, types.float32), build


def _add_scaled(_: Any, sums: Any, lanes: Any, scale: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        return _fused(builder, *arguments)

    return _LANES(_LANES, _LANES, types.float32), build


def _load_tile(_: Any, array: Any, index: Any, apart: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        elements = _elements(context, builder, array, *arguments)
        return context.make_tuple(builder, _TILE, [_read(builder, each) for each in elements])

    return _TILE(array, types.intp, types.intp), build


def _store_tile(_: Any, array: Any, index: Any, apart: Any, tile: Any, floor: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        for i, element in enumerate(_elements(context, builder, array, *arguments[:3])):
            _write(builder, element, builder.extract_value(arguments[3], i), arguments[4])

    return types.void(array, types.intp, types.intp, _TILE, types.float32), build


def _add_outer(_: Any, tile: Any, lanes: Any, scales: Any, index: Any, apart: Any) -> Any:
    def build(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        sums = [
            _fused(
                builder, builder.extract_value(arguments[0], i), arguments[1], builder.load(scale)
            )
            for i, scale in enumerate(_elements(context, builder, scales, *arguments[2:]))
        ]
        return context.make_tuple(builder, _TILE, sums)

    return _TILE(_TILE, _LANES, scales, types.intp, types.intp), build


load: Callable[..., Any] = intrinsic(_load)  # (flat float32 array, index)
store: Callable[..., None] = intrinsic(_store)  # (array, index, lanes, floor)
add_scaled: Callable[..., Any] = intrinsic(_add_scaled)  # (sums, lanes, scale)
load_tile: Callable[..., Any] = intrinsic(_load_tile)  # (array, index, apart)
store_tile: Callable[..., None] = intrinsic(_store_tile)  # (array, index, apart, tile, floor)
# (tile, lanes, scales, index, apart): adds `lanes * scales[index + i * apart]` to vector i
add_outer: Callable[..., Any] = intrinsic(_add_outer)
