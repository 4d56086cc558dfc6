"""The rule of logins as the server applies it, batch by batch, against a run's SQL over the whole log."""

import random
from dataclasses import replace
from itertools import product

import pyarrow as pa
import pytest

from afterclick.clock import DAY, SECOND
from afterclick.data.customers import LOGIN, customer_history_id
from afterclick.data.schema import STORED_EVENTS
from afterclick.eventlog.events import Incoming
from afterclick.feature_repo.user_history import Limits, user_history
from afterclick.features.history.parts import without_customers, without_parts
from afterclick.features.history.row import History, HistoryEvent, Login, customer_key
from afterclick.features.offline.logins import base_rows
from afterclick.features.offline.requests import take_apart
from afterclick.online.logins import Logged, customer_row, visitor_row
from afterclick.online.materialize import materialize
from tests.online.test_recovery import back_up
from tests.support.logs import SPEC, START
from tests.support.online import Replica


def random_batches(chance):
    """A batch's events are received at one instant, may be late, and may span several logins."""
    for number in range(40):
        batch, received_at = [], START + 1000 * number
        for _ in range(chance.randint(1, 4)):
            user_id, customer_id = chance.choice("uvw"), chance.choice([None, None, None, "ann", "ann", "u"])
            kind = chance.choice(["click", "cart", "purchase", "refund", *[LOGIN] * bool(customer_id)])
            for _ in range(chance.choice([1, 1, 12])):
                time, item_id = received_at - chance.choice([0, 1, 2, 5000]), f"i{chance.randrange(30)}"
                event_id = 100 * number + len(batch)
                batch.append(Logged(event_id, user_id, customer_id, kind, item_id, time, received_at, None))
        yield batch


def rows_of_a_run(events):
    rows = [event._asdict() | {"sampled": False} for event in events]
    tables = take_apart(pa.Table.from_pylist(rows, STORED_EVENTS), SPEC)
    batches = base_rows(tables.histories, tables.parts, tables.logins, 2)
    return {name: History.from_bytes(row.to_bytes()) for batch in batches for name, row in batch.items()}


@pytest.mark.parametrize("seed", range(10))
def test_rows_kept_by_the_server_are_those_that_a_run_makes(seed):
    batches, live = list(random_batches(random.Random(seed))), {}
    for batch in batches:
        joined = {}
        for user_id in {event.user_id for event in batch}:
            own = [event for event in batch if event.user_id == user_id]
            live[user_id], taken = visitor_row(live.get(user_id, History()), own)
            joined |= {event.id: History.from_bytes(row.to_bytes()) for event, row in taken.items()}
        for customer_id in {event.customer_id for event in batch} - {None}:
            name, own = customer_history_id(customer_id), [e for e in batch if e.customer_id == customer_id]
            live[name] = customer_row(live.get(name, History()), own, joined)

    events = [event for batch in batches for event in batch]
    made = {name: without_parts(row) for name, row in rows_of_a_run(events).items()}
    assert made == live
    visitors = rows_of_a_run([event._replace(customer_id=None) for event in events])
    assert {name: replace(live[name], login=Login()) for name in visitors} == visitors


@pytest.mark.parametrize("seed", range(5))
def test_a_devices_row_less_a_customer_is_the_row_of_the_events_that_stay(seed):
    events = [e for batch in random_batches(random.Random(seed)) for e in batch if e.event != "refund"]
    events.sort(key=lambda e: (e.received_at, e.timestamp, e.customer_id or ""))
    rows = rows_of_a_run(events)
    for device, customer_id, logged_in_next in product("uvw", ["ann", "u"], [False, True]):
        own = [event for event in events if event.user_id == device]
        named, staying = [event.customer_id for event in own], []
        for place, event in enumerate(own):
            last = next(filter(None, named[place::-1]), None)
            following = next(filter(None, named[place:]), customer_id if logged_in_next else None)
            if customer_id not in (last, following):
                staying.append(event)
        expected = visitor_row(History(), staying)[0]

        left = without_customers(rows[device], {customer_key(customer_id)}, logged_in_next=logged_in_next)
        assert replace(left, login=Login()) == replace(expected, login=Login())
        assert (left.login.customer, left.login.since) == (expected.login.customer, expected.login.since)


def test_a_row_with_a_login_and_many_purchases_is_read_back_by_us_and_by_feast():
    events = [HistoryEvent("purchase", f"i{n}", n, n) for n in range(20)]
    plain = History().adding([HistoryEvent("click", "a", START, START + 5)], 7)
    full = replace(plain.adding(events, 7), login=Login(2**62, START, plain.to_bytes(), b"odd"))

    assert History.from_bytes(full.to_bytes()) == full
    read = user_history({"row": [plain.to_bytes(), full.to_bytes()]}, Limits(5, 0, 128))
    assert read["click_times"][0] == read["click_times"][1] != []


def test_a_login_while_the_store_is_empty_still_brings_the_visitors_past(online_settings, online_dataset):
    replica = Replica(online_settings, online_dataset)
    empty_the_store = back_up(online_settings)
    materialize(online_dataset, online_settings)
    past = replica.clicked("u3")
    empty_the_store()

    replica.ingest.add([Incoming("click", "u3", "i1", customer_id="ann")])
    replica.maintenance.catch_up()

    joined = replica.clicked(customer_history_id("ann"))
    assert past and sorted(joined) == sorted(replica.clicked("u3")) == sorted([*past, "i1"])


@pytest.mark.parametrize("device", ["u3", "not in the files"])
def test_a_rebuild_gives_a_second_login_nothing_when_the_first_is_archived(
    online_settings, online_dataset, device
):
    replica = Replica(online_settings, online_dataset)
    empty_the_store = back_up(online_settings)
    materialize(online_dataset, online_settings)
    for days, item_id, customer_id in [
        (0, "i1", None),
        (0, "i2", "ann"),
        (100, "i3", None),
        (0, "i4", "bob"),
    ]:
        replica.now += days * DAY + SECOND
        replica.ingest.add([Incoming("click", device, item_id, customer_id=customer_id)])
    assert replica.maintenance.retain(replica.now) == 2
    names = [device, *map(customer_history_id, ["ann", "bob"])]
    live = [replace(replica.history(name), through=0) for name in names]

    empty_the_store()
    replica.maintenance.catch_up()
    assert replica.clicked(names[-1]) == ["i4"]
    assert [replace(replica.history(name), through=0) for name in names] == live
