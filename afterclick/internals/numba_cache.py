"""A cache of compiled kernels whose key we choose.

Numba's own notices a change only in the file that defines a kernel, not in the helpers and constants that
are compiled into it. It also cannot be read from a read-only folder.
"""

import hashlib
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import numba

from afterclick.internals.check import require

_caching = require("numba.core.caching", "FunctionCache.cache_path", "NullCache.load_overload")
_compiler = require("numba.core.compiler", "CompileResult._rebuild", "CompileResult._reduce")
_serialize = require("numba.core.serialize", "dumps")
require("numba.core.codegen", "JITCPUCodegen.magic_tuple", "CodeLibrary.has_dynamic_globals")
require("numba.core.cpu", "CPUTargetOptions._nrt")

# The option for a function that counts no references to arrays.
NO_REFERENCE_COUNTS = {"_nrt": False}


def cache_by(kernel: Any, fingerprint: Callable[[Any], str]) -> None:
    """Keep each compiled form of a Numba function under the `fingerprint` of its argument types."""
    kernel._cache = _KernelCache(kernel.py_func, fingerprint)


class _KernelCache(_caching.NullCache):  # type: ignore[misc, name-defined]
    """One file for each key. No file ever changes its meaning, so any processes can share the folder."""

    def __init__(self, function: Callable[..., Any], fingerprint: Callable[[Any], str]) -> None:
        self._function = function
        self._fingerprint = fingerprint

    @cached_property
    def cache_path(self) -> str:
        return str(numba.config.CACHE_DIR or _caching.FunctionCache(self._function).cache_path)

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        try:
            saved = self._file(signature, context).read_bytes()
        except OSError:
            return None
        return _compiler.CompileResult._rebuild(context, *pickle.loads(saved))

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses that mean nothing in another process
            return
        file = self._file(signature, result.target_context)
        unfinished = file.with_suffix(f".{uuid.uuid4().hex}")
        with suppress(OSError):  # on a read-only or full disk, the next process compiles it again
            file.parent.mkdir(parents=True, exist_ok=True)
            unfinished.write_bytes(_serialize.dumps(result._reduce()))
            unfinished.replace(file)

    def _file(self, signature: Any, context: Any) -> Path:
        processor = context.codegen().magic_tuple()
        compiler_setup = (numba.__version__, numba.config.BOUNDSCHECK, sys.implementation.cache_tag)
        key = hashlib.sha256(repr((self._fingerprint(signature), processor, compiler_setup)).encode())
        return Path(self.cache_path, f"{self._function.__name__}-{key.hexdigest()[:32]}.nbc")
