import random
from dataclasses import replace

import pyarrow as pa
import pytest

from afterclick.features.history import purchases
from afterclick.features.history.row import History, HistoryEvent
from afterclick.features.history.timeline import histories_of, timeline_query
from afterclick.features.keys import key_of
from afterclick.features.sql import query

_EVENTS = """
    SELECT kind AS event, 'u' AS user_id, item_id, NULL::VARCHAR AS request_id, NULL::VARCHAR AS trigger_id,
        false AS sampled, timestamp AS time, known_at FROM events"""


def random_events(count):
    chance = random.Random(count)
    return [
        HistoryEvent(kind, f"i{chance.randrange(60)}", chance.randrange(50), 50 + chance.randrange(50))
        for kind in ("purchase", "click")
        for _ in range(count)
    ]


def added_in_batches(events):
    history = History()
    for start in range(0, len(events), 7):
        history = History.from_bytes(history.adding(events[start : start + 7], 2**50).to_bytes())
    return history


def last_bought(history):
    return dict(sorted(history.purchases().tolist()))


@pytest.mark.parametrize("count", [3, 16, 17, 200])
def test_a_row_knows_when_each_item_was_last_bought_however_it_was_made(count):
    events = random_events(count)
    timeline = query(timeline_query(_EVENTS), events=pa.Table.from_pylist([e._asdict() for e in events]))
    (rows,), history = histories_of(timeline, 10), added_in_batches(events)

    assert history == replace(rows["u"], through=2**50)
    assert last_bought(history) == dict(sorted((key_of(e.item_id), e.timestamp) for e in events[:count]))


def test_past_the_limit_the_items_bought_longest_ago_give_way(monkeypatch):
    monkeypatch.setattr(purchases, "MOST_ITEMS", 20)
    history = added_in_batches([HistoryEvent("purchase", f"i{n}", n, n) for n in range(50)])

    assert last_bought(history) == {key_of(f"i{n}"): n for n in range(30, 50)}
