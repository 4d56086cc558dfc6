"""Working arrays for `nested` helpers. All are freed together, when the kernel lets go of their `Scratch`."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable
from numba.np.arrayobj import populate_array

from afterclick.features.compiled import Array, inlined

_BLOCK = 1 << 16  # bytes
_ALIGNMENT = 32  # as of Numba's own arrays

_Lowering = tuple[Any, Callable[..., Any]]  # a signature, and a function that writes the code


class Scratch(NamedTuple):
    blocks: list[Array]
    free: Array  # the addresses where the newest block's unused part begins and ends


@register_jitable(_nrt=True)  # type: ignore[untyped-decorator]
def new_scratch() -> Scratch:
    return Scratch([np.empty(0, np.uint8)], np.zeros(2, np.int64))


def _empty(typing: Any, scratch: Any, shape: Any, dtype: Any) -> _Lowering:
    kind, shape = types.Array(dtype.dtype, len(shape), "C"), types.UniTuple(types.intp, len(shape))
    reserve = typing.resolve_value_type(_reserve)
    reserving = reserve.get_call_type(typing, (scratch, types.intp), {})

    def write(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        array, cell = context.make_array(kind)(context, builder), context.get_data_type(kind.dtype)
        lengths = cgutils.unpack_tuple(builder, arguments[1])
        sizes = [cgutils.intp_t(context.get_abi_sizeof(cell))]  # of the whole, each stride, and one cell
        for length in reversed(lengths):
            sizes.insert(0, builder.mul(length, sizes[0]))
        address = context.get_function(reserve, reserving)(builder, [arguments[0], sizes[0]])
        data = builder.inttoptr(address, cell.as_pointer())
        populate_array(array, data, lengths, sizes[1:], sizes[-1], meminfo=None)
        return array._getvalue()

    return kind(scratch, shape, dtype), write


def _full(typing: Any, scratch: Any, shape: Any, value: Any, dtype: Any) -> _Lowering:
    signature, allocate = _empty(typing, scratch, shape, dtype)
    kind = signature.return_type

    def write(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        array = context.make_array(kind)(context, builder, allocate(context, builder, _, arguments))
        cell = context.get_value_as_data(builder, kind.dtype, arguments[2])
        with cgutils.for_range(builder, array.nitems) as loop:
            builder.store(cell, builder.gep(array.data, [loop.index]))
        return array._getvalue()

    return kind(*signature.args[:2], kind.dtype, dtype), write


# Like NumPy's. They are written as LLVM code since Numba lets no `nested` helper return a bare array.
empty: Callable[[Scratch, tuple[int, ...], Any], Array] = intrinsic(_empty)
full: Callable[[Scratch, tuple[int, ...], float, Any], Array] = intrinsic(_full)


@inlined
def _reserve(scratch: Scratch, size: int) -> int:
    size += -size % _ALIGNMENT
    if scratch.free[0] + size > scratch.free[1]:
        _add_block(scratch, max(size, _BLOCK))
    scratch.free[0] += size
    return int(scratch.free[0] - size)


@register_jitable(_nrt=True)  # type: ignore[untyped-decorator]
def _add_block(scratch: Scratch, size: int) -> None:
    block = np.empty(size, np.uint8)
    scratch.blocks.append(block)
    scratch.free[0] = block.ctypes.data
    scratch.free[1] = scratch.free[0] + size
