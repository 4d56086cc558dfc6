"""Numba, set up once for every kernel."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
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
    """For a helper that neither allocates nor returns an array, so that it need not count references.

    Counting would cost a short request as much as its features do. So the kernel allocates scratch buffers
    first, and these helpers work in them.
    """
    return cast(Function, register_jitable(error_model="numpy", _nrt=False, forceinline=True)(function))


def frozen(values: Any, dtype: Any = np.int64) -> Array:
    """A read-only array. Numba compiles again for each mix of read-only and writable arguments."""
    view = np.ascontiguousarray(values, dtype).view()
    view.setflags(write=False)
    return view
