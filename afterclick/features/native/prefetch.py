"""Asking for memory before it is read, which Numba has no word for."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from afterclick.features.native.compiled import Array


def _prefetch(_: Any, array: Any, row: Any) -> tuple[Any, Callable[..., None]]:
    """Start to bring array[row] into the processor's cache, without waiting. Any row is safe to ask for."""

    def write(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        view = context.make_array(array)(context, builder, arguments[0])
        offset = builder.mul(arguments[1], builder.extract_value(view.strides, 0))
        start = builder.ptrtoint(view.data, offset.type)
        address = builder.inttoptr(builder.add(start, offset), ir.IntType(8).as_pointer())
        read, keep, data = map(ir.IntType(32), (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, read.type, keep.type, data.type])
        function = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(function, [address, read, keep, data])

    return types.void(array, types.intp), write


prefetch: Callable[[Array, int], None] = intrinsic(_prefetch)  # only a kernel can call it
