"""The check that a library still has the private names that we use."""

from importlib import import_module
from importlib.metadata import version
from operator import attrgetter
from typing import Any

from afterclick.errors import AfterclickError


def require(module: str, *names: str) -> Any:
    """Import a module that must have these names, such as `function` or `Class.method`."""
    try:
        imported = import_module(module)
    except ModuleNotFoundError as error:
        if not f"{module}.".startswith(f"{error.name}."):  # it is there, and cannot import something else
            raise
        raise _gone(module) from error
    for name in names:
        try:
            attrgetter(name)(imported)
        except AttributeError as error:
            raise _gone(f"{module}.{name}") from error
    return imported


def _gone(name: str) -> AfterclickError:
    library = name.partition(".")[0]
    return AfterclickError(
        f"afterclick needs {name}, which {library} {version(library)} does not have. "
        f"Install the version of {library} that afterclick's constraints.txt names."
    )
