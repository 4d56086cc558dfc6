"""The rule of logins as the server applies it, batch by batch, against a run's SQL over the whole log."""

import random
from dataclasses import replace

import pyarrow as pa
import pytest

from afterclick.data.customers import LOGIN, customer_history_id
from afterclick.data.schema import STORED_EVENTS
from afterclick.eventlog.events import Incoming
from afterclick.feature_repo.user_history import Limits, user_history
from afterclick.features.history.row import History, HistoryEvent, Login
from afterclick.features.offline.logins import online_rows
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

    rows = [event._asdict() | {"sampled": False} for batch in batches for event in batch]
    tables = take_apart(pa.Table.from_pylist(rows, STORED_EVENTS), SPEC)
    batches = online_rows(tables.histories, tables.logins, 2)
    assert {name: row for batch in batches for name, row in batch.items()} == live


def test_a_row_with_a_login_and_many_purchases_is_read_back_by_us_and_by_feast():
    events = [HistoryEvent("purchase", f"i{n}", n, n) for n in range(20)]
    plain = History().adding([HistoryEvent("click", "a", START, START + 5)], 7)
    full = replace(plain.adding(events, 7), login=Login(2**62, START))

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
    assert past and (sorted(joined), replica.clicked("u3")) == (sorted([*past, "i1"]), [])
