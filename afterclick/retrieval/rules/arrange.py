"""From candidates in order of merit to a list, with its caps, pins and places for new items."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import chain
from typing import NamedTuple

from afterclick.features.keys import NO_KEY
from afterclick.features.native.compiled import Array


class Cap(NamedTuple):
    """At most so many items may share a key. Those without one have no cap."""

    keys: Array  # by candidate
    most: int


class Exposure(NamedTuple):
    places: int = 0
    candidates: Sequence[int] = ()  # the new items to fill them with, most relevant first
    new: Collection[int] = ()  # every candidate that is new


def first_within(order: Iterable[int], count: int, caps: Sequence[Cap]) -> list[int]:
    """The first so many distinct candidates that the caps leave room for."""
    chosen: dict[int, None] = {}
    taken = Counter[tuple[int, int]]()
    for candidate in order:
        if len(chosen) == count:
            break
        slots = [(n, key) for n, cap in enumerate(caps) if (key := cap.keys[candidate]) != NO_KEY]
        if candidate not in chosen and all(taken[n, key] < caps[n].most for n, key in slots):
            chosen[candidate] = None
            taken.update(slots)
    return list(chosen)


def arrange(
    ranked: list[int], k: int, caps: Sequence[Cap], pins: Mapping[int, int], exposure: Exposure
) -> list[int]:
    """`pins` gives candidates their places. They count first towards the caps."""
    if not (caps or pins or exposure.places):
        return ranked[:k]
    chosen = first_within(chain(pins, ranked), k, caps)
    places = {candidate: pins[candidate] for candidate in chosen if candidate in pins}

    # A new item that is there on merit counts towards the share. The others displace the last of the list.
    missing = exposure.places - sum(candidate in exposure.new for candidate in chosen)
    if missing > 0 and len(chosen) == k:
        displaced = set([c for c in chosen if c not in pins and c not in exposure.new][-missing:])
        kept = [candidate for candidate in chosen if candidate not in displaced]
        exposed = first_within(chain(kept, exposure.candidates), k, caps)[len(kept) :]
        chosen = first_within(chain(kept, exposed, ranked), k, caps)
        free = sorted(set(range(1, k + 1)) - set(places.values()))
        for n, candidate in enumerate(exposed, start=1):  # evenly spaced, down to the last place
            places[candidate] = free[n * len(free) // len(exposed) - 1]

    listed = [candidate for candidate in chosen if candidate not in places]
    for candidate in sorted(places, key=places.__getitem__):
        listed.insert(places[candidate] - 1, candidate)
    return listed
