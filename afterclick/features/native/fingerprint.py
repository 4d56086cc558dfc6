"""A digest of all that Numba compiles into a kernel: its code, and the helpers and constants that it reaches.

It is taken from the objects in memory, as the compiler takes them, so it does not matter which file each
came from or how a constant was worked out.
"""

import dis
import hashlib
import sys
from collections.abc import Iterator
from enum import Enum
from functools import cache
from types import CodeType, EllipsisType, FunctionType, ModuleType, NoneType
from typing import Any

import numba
import numpy as np

# Their code changes only with their version, so a name says enough.
_LIBRARIES = {"llvmlite", "numba", "numpy", *sys.stdlib_module_names}
_LITERALS = (NoneType, EllipsisType, int, float, complex, str, bytes, range, slice, np.generic, np.dtype)


def fingerprint(*values: Any) -> str:
    text = "\n".join([np.__version__, *_Description().of(values)])
    return hashlib.sha256(text.encode()).hexdigest()


class _Description:
    def __init__(self) -> None:
        self._functions: list[FunctionType] = []  # described already

    def of(self, value: Any) -> Iterator[str]:
        """Lines of text that are the same in every process, and differ if the compiled code could."""
        if isinstance(value, _LITERALS):
            yield repr(value)
        elif isinstance(value, FunctionType) and not _is_library(value.__module__):
            if value in self._functions:
                yield f"function {self._functions.index(value)}"
            else:
                self._functions.append(value)
                yield _name(value)
                yield from self.of(_parts_of_function(value))
        else:
            parts = _parts(value)
            yield f"{_name(type(value))} of {len(parts)}"
            for part in parts:
                yield from self.of(part)


def _parts(value: Any) -> list[Any]:
    match value:
        case tuple() | list():
            return [getattr(value, "_fields", None), *value]
        case dict():
            return list(value.items())
        case set() | frozenset():
            return sorted(value, key=repr)
        case np.ndarray():
            return [value.dtype, value.shape, value.tobytes()]
        case Enum():
            return [value.name, value.value]
        case CodeType():  # without its line numbers, so that a comment costs no compilation
            names = value.co_names, value.co_varnames, value.co_freevars
            return [value.co_code, value.co_exceptiontable, value.co_consts, *names]
        case ModuleType():
            return [value.__name__]
        case numba.types.Type():  # of an argument. A named tuple's text leaves out the order of its fields.
            return [str(value), getattr(value, "instance_class", None), *getattr(value, "types", ())]
        case type() if issubclass(value, Enum):
            return [_name(value), *value]
        case type() if issubclass(value, tuple):
            return [_name(value), getattr(value, "_fields", None), getattr(value, "_field_defaults", None)]
    if hasattr(value, "__wrapped__"):  # another kernel, or an intrinsic
        return [value.__wrapped__]
    if hasattr(value, "__name__") and _is_library(getattr(value, "__module__", "")):
        return [value.__module__, value.__name__]
    raise TypeError(f"A kernel reads {value!r}, and the kernel cache cannot tell when that changes.")


def _parts_of_function(function: FunctionType) -> list[Any]:
    global_names, attribute_names = _names_read(function.__code__)
    read = [function.__globals__[name] for name in global_names if name in function.__globals__]
    read += [cell.cell_contents for cell in function.__closure__ or ()]
    for value in read:  # the list grows, for `package.module.CONSTANT`
        if isinstance(value, ModuleType) and not _is_library(value.__name__):
            members = [vars(value)[name] for name in attribute_names if name in vars(value)]
            read += [m for m in members if not (isinstance(m, ModuleType) and any(m is r for r in read))]
    return [function.__code__, function.__defaults__, function.__kwdefaults__, vars(function), read]


@cache
def _names_read(code: CodeType) -> tuple[list[str], list[str]]:
    """The global names, and all names, in this code and in the functions that it defines."""
    global_names = [step.argval for step in dis.get_instructions(code) if step.opname == "LOAD_GLOBAL"]
    names = list(code.co_names)
    for inner in code.co_consts:
        if isinstance(inner, CodeType):
            inner_globals, inner_names = _names_read(inner)
            global_names += inner_globals
            names += inner_names
    return sorted(set(global_names)), sorted(set(names))


def _name(value: type | FunctionType) -> str:
    return f"{value.__module__}.{value.__qualname__}"


def _is_library(module: str | None) -> bool:
    return (module or "").partition(".")[0] in _LIBRARIES
