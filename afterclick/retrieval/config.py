"""The `retrieval` section of the config. It is a plain dataclass, so that training needs no pydantic."""

import os
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from afterclick.errors import InputError

SOURCES = {
    "covisitation": "afterclick.retrieval.sources.covisitation:Covisitation",
    "copurchase": "afterclick.retrieval.sources.copurchase:Copurchase",
    "sequence": "afterclick.retrieval.sources.sequence:Sequence",
    "titles": "afterclick.retrieval.sources.titles:Titles",
    "own_items": "afterclick.retrieval.sources.own_items:OwnItems",
    "links": "afterclick.retrieval.sources.links:Links",
    "trending": "afterclick.retrieval.sources.trending:Trending",
}
MAX_RETRIEVED = 2000


@dataclass(frozen=True, kw_only=True)
class RetrievalConfig:
    __pydantic_config__ = {"extra": "forbid", "use_attribute_docstrings": True}  # noqa: RUF012

    sources: tuple[str, ...] = tuple(SOURCES)
    """Where candidates come from when a request brings none. The ranker sees each source's score."""
    candidates: int = 200
    """How many are retrieved for the ranker, unless a request's `k` needs more."""
    half_life_days: float = 60
    """Co-visits and co-purchases count half as much when they are this old."""
    width: int = 64
    """Width of the sequence model's item vectors."""
    epochs: int = 4
    """The sequence model's passes over each click."""
    text_model: str | None = None
    """A sentence-embedding model for titles and descriptions: its name on Hugging Face, or a folder."""
    lists: int = 120_000
    """The most retrieved lists that the ranker learns from, the latest first. With 0 it learns from none."""

    def __post_init__(self) -> None:
        if unknown := set(self.sources) - set(SOURCES):
            raise InputError(f"retrieval.sources has {min(unknown)!r}. Choose from {', '.join(SOURCES)}.")
        # In a fixed order, so that another order makes no other recipe.
        object.__setattr__(self, "sources", tuple(name for name in SOURCES if name in self.sources))
        self._require("sources", bool(self.sources), "one or more")
        self._require("candidates", 1 <= self.candidates <= MAX_RETRIEVED, f"from 1 to {MAX_RETRIEVED}")
        self._require("half_life_days", self.half_life_days >= 1, "at least 1")
        self._require("width", self.width >= 2, "at least 2")
        self._require("epochs", self.epochs >= 1, "at least 1")
        self._require("text_model", not self.text_model or "titles" in self.sources, "unset without titles")
        self._require("lists", self.lists >= 0, "at least 0")

    def candidates_for(self, k: int) -> int:
        """How many are retrieved for a list of `k`."""
        return min(max(self.candidates, 2 * k), MAX_RETRIEVED)

    def relative_to(self, folder: Path) -> Self:
        """A `text_model` that names a folder becomes its whole path."""
        if self.text_model and (path := folder / Path(self.text_model).expanduser()).is_dir():
            return replace(self, text_model=os.path.normpath(path))
        return self

    def _require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise InputError(f"retrieval.{name} must be {expected}, not {getattr(self, name)}.")
