"""Numba, set up once for every kernel."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy")(function))


def inlined(function: Function) -> Function:
    """For a helper that allocates nothing, where counting references would cost more than the work."""
    options = {"_nrt": False, "forceinline": True}
    return cast(Function, numba.njit(cache=True, nogil=True, error_model="numpy", **options)(function))


def frozen(values: Any, dtype: Any = np.int64) -> Array:
    """A read-only array. Numba compiles again for each mix of read-only and writable arguments."""
    view = np.ascontiguousarray(values, dtype).view()
    view.flags.writeable = False
    return view
