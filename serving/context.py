"""A rank request's context, as the text that a file of events would hold.

The request is logged as that text, so the next training reads just what the model read.
"""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

from pydantic_core import PydanticCustomError

from afterclick.data.list_cells import as_text
from afterclick.errors import InputError
from afterclick.serving import limits

if TYPE_CHECKING:
    from afterclick.inference.candidates import Model


class ArrayText(str):
    """JSON text that the caller sent as an array."""

    __slots__ = ()


def array_text(members: Sequence[str | float]) -> str:
    return ArrayText(as_text(members))


def within_limit(context: dict[str, str | None]) -> dict[str, str | None]:
    sizes = {name: len(text or "") for name, text in context.items()}
    if sum(sizes.values()) > limits.CONTEXT_LENGTH:
        longest = max(sizes, key=sizes.__getitem__)
        fault = f"its values have over {limits.CONTEXT_LENGTH:,} characters in all, and {{name}} has the most"
        raise PydanticCustomError("too_long", fault, {"name": longest})
    return context


def check_context(context: Mapping[str, str | None], model: "Model") -> None:
    """Refuse a value that the model could only take for a missing one."""
    if model.scorer is None:
        return
    for name in model.spec.context_columns:
        if isinstance(context.get(name), ArrayText):
            raise InputError(f"context.{name}: is an array, and the model reads it as one category.")
    model.scorer.ranker.encoder.typed.check(context)
