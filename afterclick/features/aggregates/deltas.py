"""What a partition of users adds to the aggregates, in a run and in a live refresh alike."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa

from afterclick.features.aggregates.ledger import CountedEvents
from afterclick.features.aggregates.views import AGGREGATE_VIEWS, SOURCE, TARGET, TIME
from afterclick.features.catalogue import Catalogue
from afterclick.features.history.activity import CART, CLICK, IMPRESSION, KEPT, PURCHASE, insert_by_time
from afterclick.features.keys import ANY, NO_KEY
from afterclick.features.native.compiled import Array, compiled, frozen
from afterclick.features.spec import FeatureSpec

LINKED_CLICKS = 4  # DUIN links each click to the same user's next four

_COLUMNS = {view.name: view.columns for view in AGGREGATE_VIEWS}


def aggregate_deltas(
    events: CountedEvents, is_new: Array, catalogue: Catalogue, spec: FeatureSpec
) -> Iterator[tuple[str, pa.Table]]:
    """Each view's additions per refresh interval, from the new events. The others only start links."""
    kind, interval_end = events.kind, (events.counted_at // spec.refresh + 1) * spec.refresh
    newest, triggers = (catalogue.describe(keys, spec.attribute) for keys in (events.item, events.trigger))
    delay = spec.grace // 2  # from the end of an interval to when a server counts it
    items, triggers = (
        catalogue.as_of(each, spec.attribute, interval_end + delay) for each in (newest, triggers)
    )

    counted = [kind == IMPRESSION, events.is_attributed, kind == CLICK, (kind == CART) | (kind == PURCHASE)]
    rated = is_new & (counted[0] | counted[1])
    yield _view("item_stats", is_new & ~events.is_return, interval_end, counted, (ANY, items.key), (ANY, ANY))
    yield _view("attribute_stats", rated, interval_end, counted[:2], (ANY, items.attribute))
    yield _view("brand_stats", rated, interval_end, counted[:2], (ANY, items.brand))
    yield _view("trigger_stats", rated, interval_end, counted[:2], (triggers.key, items.key))
    yield _view(
        "trigger_attribute_stats", rated, interval_end, counted[:2], (triggers.attribute, items.attribute)
    )

    clicks = np.flatnonzero((kind == CLICK) & (events.user != NO_KEY))
    earlier, later, distance = _links(frozen(events.user[clicks]), frozen(events.time[clicks]))
    earlier, later = clicks[earlier], clicks[later]
    completing = np.maximum(earlier, later)  # the click that was counted last
    is_new, interval_end = is_new[completing], interval_end[completing]
    start, end = items.key[earlier], items.key[later]
    start_attribute, end_attribute = (
        catalogue.history.at(
            spec.attribute, newest.row[clicks], interval_end + delay, newest.attribute[clicks]
        )
        for clicks in (earlier, later)
    )
    every, none = np.ones(len(start), bool), np.zeros(len(start), bool)
    name, forward = _view(
        "transition", is_new, interval_end, [every, distance == 1, none], (start, end), (start, ANY)
    )
    _, backward = _view(name, is_new, interval_end, [none, none, every], (end, start), (end, ANY))
    yield name, pa.concat_tables([forward, backward])
    yield _view(
        "complementary",
        is_new,
        interval_end,
        [every],
        (start_attribute, end_attribute),
        (start_attribute, ANY),
    )
    yield _view("popularity", is_new, interval_end, [every], (start_attribute, end))


def _view(
    name: str, chosen: Array, time: Array, counts: list[Array], *pairs: tuple[Array | int, Array | int]
) -> tuple[str, pa.Table]:
    """Add the chosen rows' counts to each pair of source and target, where both exist."""
    parts = []
    for source, target in pairs:
        mask = chosen & (source != NO_KEY) & (target != NO_KEY)
        rows = slice(None) if mask.all() else np.flatnonzero(mask)  # a slice copies nothing
        place = {SOURCE: source, TARGET: target, TIME: time}
        columns = {key: np.broadcast_to(values, time.shape)[rows] for key, values in place.items()}
        columns |= {
            key: values[rows].view(np.int8) for key, values in zip(_COLUMNS[name], counts, strict=True)
        }
        parts.append(pa.table(columns))
    return name, pa.concat_tables(parts)


@compiled
def _links(user: Array, time: Array) -> tuple[Array, Array, Array]:
    """The earlier click, the later click and their distance, for every link.

    A click is linked when it is counted, to its neighbours in time among its user's that were counted before.
    So a late click adds links and takes none away, which keeps the counts additive.
    """
    links = np.empty((3, 2 * LINKED_CLICKS * len(user)), np.int64)
    order, made, first = np.empty(len(user), np.int64), 0, 0
    for click in range(len(user)):
        if user[click] != user[first]:
            first = click
        floor = max(first, click - KEPT[CLICK])
        place = insert_by_time(order, floor, click, click, time)
        for other in range(max(floor, place - LINKED_CLICKS), min(click, place + LINKED_CLICKS) + 1):
            if other != place:
                links[0, made], links[1, made] = order[min(place, other)], order[max(place, other)]
                links[2, made] = abs(place - other)
                made += 1
    return links[0, :made], links[1, :made], links[2, :made]
