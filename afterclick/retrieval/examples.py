"""What the sources learn from: clicks with what led to them, and orders."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from afterclick.clock import DAY
from afterclick.features.catalogue import Catalogue
from afterclick.features.native.compiled import Array
from afterclick.retrieval.seeds import Seeds


@dataclass(frozen=True)
class Examples:
    """R clicks and orders, in the order they became known. Items are catalogue rows."""

    catalogue: Catalogue
    known_at: Array
    users: Array  # keys
    is_order: Array
    seeds: Seeds  # an order's triggers are empty, since any of its lines may be one
    offsets: Array  # R+1: where each one's targets begin
    targets: Array  # the clicked item, or the order's lines
    new_from: int = 0  # a source has learnt from the earlier ones before

    def __len__(self) -> int:
        return len(self.known_at)

    @property
    def items(self) -> int:
        return len(self.catalogue)

    def target_matrix(self) -> sparse.csr_array:
        """Examples × items, with 1 for each target."""
        ones = np.ones(len(self.targets), np.float32)
        return sparse.csr_array((ones, self.targets, self.offsets), (len(self), self.items), copy=True)

    def between(self, learnt_until: int, until: int) -> "Examples":
        """Those known before `until`, of which those known from `learnt_until` on are new."""
        new_from, stop = np.searchsorted(self.known_at, [learnt_until, until]).tolist()
        return Examples(
            self.catalogue,
            self.known_at[:stop],
            self.users[:stop],
            self.is_order[:stop],
            self.seeds.take(slice(stop)),
            self.offsets[: stop + 1],
            self.targets[: self.offsets[stop]],
            new_from,
        )

    def freshness(self, half_life_days: float) -> Array:
        """A weight for each, which is 1 for the latest."""
        ages = (self.known_at.max(initial=0) - self.known_at) / DAY
        return np.asarray(0.5 ** (ages / half_life_days), np.float32)

    def repeated(self, chosen: Array) -> Array:
        """An order teaches more than a click, though not in proportion to its lines, so it comes again."""
        sizes = np.diff(self.offsets)[chosen]
        return np.repeat(chosen, np.minimum(sizes, 3 * np.sqrt(sizes)).astype(int))

    def drawn(
        self, chosen: Array, fewest_triggers: int, random: np.random.Generator, odds: Array | None = None
    ) -> "Draw":
        """The chosen ones as requests. Each order's lines are dealt at random into triggers and targets.

        `odds` makes some catalogue rows likelier than others to be a trigger.
        """
        seeds, sizes = self.seeds.take(chosen), np.diff(self.offsets)[chosen]
        request = np.repeat(np.arange(len(chosen)), sizes)
        place = np.arange(len(request)) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        lines = self.targets[self.offsets[chosen][request] + place]
        waits = random.exponential(size=len(lines)) / (1 if odds is None else odds[lines])
        lines = lines[np.lexsort((waits, request))]

        # One trigger is a product page, several are a cart, and none is a home page.
        most = seeds.triggers.shape[1]
        wanted = random.choice(most + 1, len(chosen), p=[0.05, 0.5, *[0.45 / (most - 1)] * (most - 1)])
        count = np.minimum(np.maximum(wanted, fewest_triggers), (sizes + 1) // 2).clip(max=sizes - 1)
        is_trigger = place < (count * self.is_order[chosen])[request]
        seeds.triggers[request[is_trigger], place[is_trigger]] = lines[is_trigger]
        offsets = np.searchsorted(request[~is_trigger], np.arange(len(chosen) + 1))
        return Draw(seeds, offsets, lines[~is_trigger])


@dataclass(frozen=True)
class Draw:
    seeds: Seeds
    offsets: Array
    targets: Array
