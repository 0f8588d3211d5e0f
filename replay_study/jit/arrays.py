"""Arrays as compiled code sees them: bare pointers, with no length and no bounds check.

`array[i]` reads or writes an element and `array[i:]` is the array from there on.
"""

import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.datamodel.models import PointerModel
from numba.extending import (
    NativeValue,
    intrinsic,
    lower_builtin,
    register_model,
    type_callable,
    unbox,
)
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]
Ints = NDArray[np.int32]
Longs = NDArray[np.int64]
Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]

CACHE_LINE = 64


class Pointer(types.CPointer):
    """The Numba type of an array's first element's address."""

    def __init__(self, dtype: Any) -> None:
        super().__init__(dtype)
        self.element = np.dtype(dtype.name)


register_model(Pointer)(PointerModel)

POINTERS: dict[Any, Pointer] = {
    Bytes: Pointer(types.uint8),
    Ints: Pointer(types.int32),
    Longs: Pointer(types.int64),
    Floats: Pointer(types.float32),
    Doubles: Pointer(types.float64),
}


def aligned_floats(count: int) -> Floats:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    spare = np.zeros(count + CACHE_LINE // 4, np.float32)
    first = -spare.ctypes.data % CACHE_LINE // 4
    return spare[first : first + count]


@unbox(Pointer)
def unbox_address(kind: Any, address: Any, unboxer: Any) -> NativeValue:
    pointer = unboxer.pyapi.long_as_voidptr(address)
    return NativeValue(unboxer.builder.bitcast(pointer, unboxer.context.get_value_type(kind)))


@type_callable(operator.getitem)
def _type_tail(_context: Any) -> Any:
    def typer(array: Any, index: Any) -> Any:
        return array if isinstance(array, Pointer) and index == types.slice2_type else None

    return typer


@lower_builtin(operator.getitem, Pointer, types.SliceType)
def _lower_tail(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    start = context.make_helper(builder, signature.args[1], values[1]).start
    return builder.gep(values[0], [start])


@intrinsic
def copy_bytes(_typing: Any, to: Any, source: Any, count: Any) -> Any:
    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        cgutils.raw_memcpy(builder, *values, itemsize=1)

    return types.void(to, source, types.int64), emit


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Start to bring `array[index]` into the cache, without waiting for it."""

    def emit(_context: Any, builder: Any, _signature: Any, values: Any) -> None:
        address = builder.bitcast(builder.gep(values[0], [values[1]]), cgutils.voidptr_t)
        flags = [cgutils.int32_t(flag) for flag in (0, 3, 1)]  # To read, to keep, and as data.
        kind = ir.FunctionType(ir.VoidType(), [value.type for value in (address, *flags)])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, *flags])

    return types.void(array, types.int64), emit


@intrinsic
def as_floats(_typing: Any, array: Any) -> Any:
    """The same memory, read as float32."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(values[0], context.get_value_type(signature.return_type))

    return POINTERS[Floats](array), emit
