"""Numba, set up once for every kernel."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """For a kernel that Python calls."""
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def nested(function: Function) -> Function:
    """For a helper that only kernels call, which is compiled and cached as part of them."""
    return cast(Function, register_jitable(error_model="numpy")(function))


def inlined(function: Function) -> Function:
    """For a helper that neither allocates nor returns an array, so that it need not count references."""
    return cast(Function, register_jitable(error_model="numpy", _nrt=False, forceinline=True)(function))


def _prefetch(_: Any, array: Any, row: Any) -> tuple[Any, Callable[..., None]]:
    """Start to bring array[row] into the processor's cache, without waiting. Any row is safe to ask for."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        view = context.make_array(signature.args[0])(context, builder, arguments[0])
        offset = builder.mul(arguments[1], builder.extract_value(view.strides, 0))
        address = cgutils.pointer_add(builder, view.data, offset, cgutils.voidptr_t)
        read, keep, data = map(cgutils.int32_t, (0, 3, 1))
        kind = ir.FunctionType(ir.VoidType(), [address.type, read.type, keep.type, data.type])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        builder.call(function, [address, read, keep, data])

    return numba.void(array, numba.intp), generate


prefetch: Callable[[Array, int], None] = intrinsic(_prefetch)


def frozen(values: Any, dtype: Any = np.int64) -> Array:
    """A read-only array. Numba compiles again for each mix of read-only and writable arguments."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view
