"""What kernels need from the processor and Numba has no word for. Only a kernel can call these."""

from collections.abc import Callable
from typing import Any, TypeVar

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from afterclick.features.compiled import Array

Arrays = TypeVar("Arrays")
Lowering = tuple[Any, Callable[..., Any]]  # a signature, and a function that writes the LLVM code


def _prefetch(_: Any, array: Any, row: Any) -> Lowering:
    """Start to bring array[row] into the processor's cache, without waiting. Any row is safe to ask for."""

    def write(context: Any, builder: Any, _: Any, arguments: Any) -> None:
        view = context.make_array(array)(context, builder, arguments[0])
        offset = builder.mul(arguments[1], builder.extract_value(view.strides, 0))
        address = cgutils.pointer_add(builder, view.data, offset, cgutils.voidptr_t)
        read, keep, data = map(cgutils.int32_t, (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, read.type, keep.type, data.type])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, read, keep, data])

    return types.void(array, types.intp), write


def _either(_: Any, condition: Any, chosen: Any, otherwise: Any) -> Lowering:
    """`chosen if condition else otherwise`, without a branch for the processor to mispredict."""

    def write(_: Any, builder: Any, __: Any, arguments: Any) -> Any:
        choice = builder.select(*arguments)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return types.intp(types.boolean, types.intp, types.intp), write


def _borrowed(_: Any, arrays: Any) -> Lowering:
    """Nested tuples of arrays, whose references go uncounted. Only for what Python holds until the call ends."""

    def write(context: Any, builder: Any, _: Any, arguments: Any) -> Any:
        def borrow(kind: Any, value: Any) -> Any:
            if isinstance(kind, types.BaseTuple):
                parts = map(borrow, kind, cgutils.unpack_tuple(builder, value))
                return context.make_tuple(builder, kind, list(parts))
            view = context.make_array(kind)(context, builder, value)
            view.meminfo = view.meminfo.type(None)
            return view._getvalue()

        return borrow(arrays, arguments[0])

    return arrays(arrays), write


prefetch: Callable[[Array, int], None] = intrinsic(_prefetch)
either: Callable[[bool, int, int], int] = intrinsic(_either)
borrowed: Callable[[Arrays], Arrays] = intrinsic(_borrowed)
