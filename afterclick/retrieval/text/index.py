"""What finding items by their text takes, whichever way it is done."""

from typing import Protocol

from afterclick.features.native.compiled import Array
from afterclick.features.table import Features
from afterclick.retrieval.seeds import Seeds


class TextIndex(Protocol):
    def nearest(self, seeds: Seeds, allowed: Array, count: int) -> tuple[Array, Array]:
        """For each request, up to `count` allowed rows and their mean cosines with its triggers.

        Row 0 stands for none. No trigger is among them.
        """

    def similarities(self, seeds: Seeds, features: Features) -> Array:
        """Each candidate's greatest cosine with one of its request's triggers, and at least 0."""
