"""Serving's path, from an online row and a refreshed snapshot, against training's."""

from itertools import pairwise

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from afterclick.clock import DAY, HOUR, SECOND
from afterclick.data.event_kinds import HISTORY_KINDS
from afterclick.data.schema import EVENTS
from afterclick.features.aggregates.ledger import CountedEvents
from afterclick.features.history.row import History, HistoryEvent
from afterclick.features.live import request_features
from tests.support.logs import (
    CATALOGUE,
    SPEC,
    START,
    assert_same_features,
    build,
    known_at,
    random_events,
    requests_of,
)

ITEM_IDS = [row["item_id"] for row in CATALOGUE]


@pytest.fixture(scope="module")
def shop(tmp_path_factory):
    dataset = build(tmp_path_factory.mktemp("live"), random_events(5))
    return dataset.catalogue(), dataset.aggregates()


def features(shop, history, candidates=ITEM_IDS):
    options = {"user_id": "u", "now": START + 3 * DAY, "trigger_id": "i1", "context": {}}
    return request_features(SPEC, *shop, history, candidates=candidates, **options)


@pytest.mark.parametrize(
    ("users", "requests"), [(5, 120), (1, 500)], ids=["short histories", "overflowing rows"]
)
def test_replaying_events_as_they_arrive_gives_trainings_features(tmp_path, users, requests):
    events = random_events(6, users=users, requests=requests, span=40 * DAY if users > 1 else 2 * DAY)
    whole = build(tmp_path / "whole", events)
    catalogue, expected = whole.catalogue(), requests_of(whole)
    resolved = {name: catalogue.ids(r.features.trigger)[0] or None for name, r in expected.items()}
    times = sorted(int(request.features.time[0]) for request in expected.values())
    cut = next(b for a, b in pairwise(times[-100:]) if b - a > HOUR)

    start = build(tmp_path / "start", [e for e in events if known_at(e) < cut])
    ledger = CountedEvents.joined(list(start.ledger()))
    aggregates, rows = (
        start.aggregates(),
        {user: row for batch in start.histories(2) for user, row in batch.items()},
    )
    arriving = [e | {"trigger_id": resolved.get(e.get("request_id"))} for e in events if known_at(e) >= cut]
    given_triggers = {e["request_id"]: e["trigger_id"] for e in events if e["event"] == "impression"}
    applied, replayed = cut, 0
    for request in sorted(expected.values(), key=lambda request: request.features.time[0]):
        if (now := int(request.features.time[0])) < cut:
            continue
        for e in sorted((e for e in arriving if applied <= known_at(e) < now and e["user_id"]), key=known_at):
            arrived = HistoryEvent(e["event"], e["item_id"], e["timestamp"], known_at(e), e["trigger_id"])
            rows[e["user_id"]] = rows.get(e["user_id"], History()).adding([arrived], 0)
        applied = now
        if SPEC.counts_as_of(now) > aggregates.until:
            table = pa.Table.from_pylist(arriving, EVENTS)
            aggregates, counted = aggregates.advanced(table, ledger, catalogue, SPEC, SPEC.counts_as_of(now))
            ledger = CountedEvents.joined([ledger, counted])
        history = rows.get(request.user_id, History())
        live = request_features(
            SPEC,
            catalogue,
            aggregates,
            history,
            user_id=request.user_id,
            now=now,
            trigger_id=given_triggers[request.request_id] or history.trigger_at(now, SPEC),
            candidates=request.item_ids,
            context={},
        )
        assert_same_features(live, request.features)
        replayed += 1
    assert replayed > 10


past_events = st.lists(
    st.builds(
        lambda kind, item, age: HistoryEvent(
            kind, item, START + 3 * DAY - age * SECOND, START + 3 * DAY - age * SECOND
        ),
        st.sampled_from(HISTORY_KINDS),
        st.sampled_from([*ITEM_IDS[:4], "unknown"]),
        st.integers(2, 20_000),
    ),
    max_size=40,
)


@settings(deadline=None)
@given(past=past_events)
def test_features_are_the_same_whether_or_not_the_triggers_click_has_arrived(shop, past):
    before = History().adding(past, 0)
    after = before.adding([HistoryEvent("click", "i1", START + 3 * DAY - SECOND, START + 3 * DAY - 1)], 0)
    assert_same_features(features(shop, before), features(shop, after))
    assert after.trigger_at(START + 3 * DAY, SPEC) == "i1"


@settings(deadline=None)
@given(
    past=past_events, candidates=st.lists(st.sampled_from([*ITEM_IDS, "unknown"]), min_size=1, max_size=20)
)
def test_a_candidate_has_the_same_features_alone_as_in_a_list(shop, past, candidates):
    history = History().adding(past, 0)
    together = features(shop, history, candidates=candidates)
    for place, candidate in enumerate(candidates):
        alone = features(shop, history, candidates=[candidate])
        assert alone.dense[0].tobytes() == together.dense[place].tobytes()
        assert alone.relations[0].tolist() == together.relations[place].tolist()
        assert alone.request_dense.tobytes() == together.request_dense.tobytes()


@given(past=past_events, split=st.integers(0, 40))
def test_a_row_does_not_depend_on_how_its_events_were_batched(past, split):
    at_once = History().adding(past, 2)
    assert History().adding(past[split:], 1).adding(past[:split], 2) == at_once
    assert History.from_bytes(at_once.to_bytes()) == at_once
