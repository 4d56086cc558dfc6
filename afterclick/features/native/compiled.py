"""Numba, set up once for every kernel."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.extending import register_jitable
from numpy.typing import NDArray

from afterclick.features.native.fingerprint import fingerprint
from afterclick.internals.numba_cache import NO_REFERENCE_COUNTS, cache_by

Array = NDArray[Any]
Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function) -> Function:
    """For a kernel that Python calls. It is compiled again whenever anything that it is made of changes."""
    kernel = _with_options(numba.njit, function, nogil=True)
    cache_by(kernel, partial(fingerprint, function))
    return kernel


def nested(function: Function) -> Function:
    """For a helper that only kernels call, which is compiled and cached as part of them."""
    return _with_options(register_jitable, function)


def inlined(function: Function) -> Function:
    """For a helper that neither allocates nor returns an array, so that it need not count references.

    Counting would cost a short request as much as its features do. So the kernel allocates scratch buffers
    first, and these helpers work in them.
    """
    return _with_options(register_jitable, function, forceinline=True, **NO_REFERENCE_COUNTS)


def _with_options(decorator: Any, function: Function, **options: Any) -> Function:
    options["error_model"] = "numpy"
    vars(function)["numba_options"] = options  # where the fingerprint finds them
    return cast(Function, decorator(**options)(function))


def frozen(values: Any, dtype: Any = np.int64) -> Array:
    """A read-only array. Numba compiles again for each mix of read-only and writable arguments."""
    view = np.ascontiguousarray(values, dtype).view()
    view.setflags(write=False)
    return view
