"""Small logs written straight into the assembled form, for tests of the features."""

import random
from dataclasses import dataclass

import pyarrow as pa

from afterclick.clock import DAY, MINUTE, SECOND
from afterclick.data.event_kinds import HISTORY_KINDS
from afterclick.data.log import Log, LogSummary
from afterclick.data.schema import ASSEMBLED_EVENTS, ITEMS, USERS
from afterclick.features.aggregates import ledger
from afterclick.features.offline.build import build_dataset
from afterclick.features.spec import FeatureSpec
from afterclick.storage import Location

START = 20_000 * DAY
SPEC = FeatureSpec(history=6)
CATALOGUE = [
    {"item_id": f"i{n}", "category": f"c{n % 3}" if n < 10 else None, "brand": f"b{n % 4}", "price": 1.0 + n}
    for n in range(12)
]


def event(kind, user, item, at, **more):
    return {"event": kind, "user_id": user, "item_id": item, "timestamp": START + at, **more}


def known_at(row):
    return max(row["timestamp"], row.get("received_at") or 0)


def counted(events):
    """The events that the aggregates hold, in order, each with `counted_at` and `is_attributed`."""
    shown = {
        (e["user_id"], e["request_id"], e["item_id"]): known_at(e)
        for e in events
        if e["event"] == "impression"
    }
    eligible, kept = [], []
    for e in events:
        slot = e["user_id"], e.get("request_id"), e["item_id"]
        if e["event"] != "click" or not slot[1]:
            eligible.append(e | {"counted_at": known_at(e), "is_attributed": False})
        elif slot in shown:
            eligible.append(e | {"counted_at": max(known_at(e), shown[slot]), "is_attributed": True})

    def order(e):
        return e["counted_at"], HISTORY_KINDS.index(e["event"]), known_at(e), e["timestamp"], e["item_id"]

    for e in sorted(eligible, key=order):
        kind, own = HISTORY_KINDS.index(e["event"]), [k for k in kept if k["user_id"] == e["user_id"]]
        on_item = [k["event"] for k in own if k["item_id"] == e["item_id"]]
        on_day = [k["event"] for k in own if k["counted_at"] // DAY == e["counted_at"] // DAY]
        if e["user_id"] is None:
            kept.append(e)
        elif (
            on_item.count(e["event"]) < ledger.MOST_PER_ITEM[kind]
            and on_day.count(e["event"]) < ledger.MOST_PER_DAY[kind]
        ):
            is_return = e["event"] in on_item
            is_attributed = e["is_attributed"] and "impression" in on_item and not is_return
            kept.append(e | {"is_attributed": is_attributed, "is_return": is_return})
    return kept


def random_events(seed, *, requests=150, users=5, span=3 * DAY, late=0.2):
    """Lists with and without triggers, with ties in time, late arrivals and anonymous visitors."""
    chance, events = random.Random(seed), []

    def add(kind, user, item, at, **more):
        delay = chance.randrange(20 * MINUTE) if chance.random() < late else 0
        events.append(event(kind, user, item, at, received_at=START + at + delay, **more))

    items = [row["item_id"] for row in CATALOGUE]
    sessions = [chance.randrange(span // MINUTE) * MINUTE for _ in range(requests // 15 + 1)]
    for number in range(requests):
        user = chance.choice([f"u{n}" for n in range(users)] + [None])
        at = chance.choice(sessions) + chance.randrange(40) * MINUTE
        request = {"request_id": f"r{number}", "trigger_id": chance.choice([None, chance.choice(items)])}
        request["requested_at"] = START + at
        if request["trigger_id"] and chance.random() < 0.5:
            add("click", user, request["trigger_id"], at - SECOND - number)
        for item in chance.sample(items, chance.randint(1, 4)):
            clicked = chance.random() < 0.4
            add("impression", user, item, at, clicked=clicked, **request)
            if clicked:
                add("click", user, item, at + SECOND + number, **request)
                if chance.random() < 0.3:
                    add(chance.choice(["cart", "purchase"]), user, item, at + MINUTE)
    return events


def write_log(
    folder,
    events,
    *,
    partitions=1,
    catalogue=CATALOGUE,
    validation_from=None,
    test_from=None,
    received_before=None,
):
    location = Location(str(folder))
    defaults = {"clicked": False, "purchased": False, "sampled": False}

    def split(row):
        time = row.get("requested_at") or row["timestamp"]
        later = [cut for cut in (validation_from, test_from) if cut and time >= cut]
        return len(later) if row["event"] == "impression" else -1

    rows = [{**defaults, "split": split(row), **row} for row in events]
    for number in range(partitions):
        own = [row for row in rows if sum((row["user_id"] or "").encode()) % partitions == number]
        (location / "events" / f"part-{number}.parquet").write_parquet(
            pa.Table.from_pylist(own, ASSEMBLED_EVENTS)
        )
    (location / "items.parquet").write_parquet(pa.Table.from_pylist(catalogue, ITEMS))
    (location / "users.parquet").write_parquet(USERS.empty_table())
    last = max(row["timestamp"] for row in rows)
    summary = LogSummary(
        events={},
        users=0,
        items=len(catalogue),
        first=min(row["timestamp"] for row in rows),
        last=last,
        validation_from=validation_from or last + 1,
        test_from=test_from or last + 1,
        sampled=False,
        fingerprint="",
        received_before=received_before,
    )
    return Log(location, summary)


def build(folder, events, *, spec=SPEC, **log_options):
    log = write_log(folder / "log", events, **log_options)
    return build_dataset(log, spec, Location(str(folder / "dataset")))


@dataclass
class Built:
    """One request of a data set."""

    request_id: str
    user_id: str | None
    item_ids: list[str]
    features: object


def requests_of(dataset):
    found = {}
    for shard in dataset.all_shards:
        features, ids = shard.features(), shard.ids().to_pylist()
        for index in range(features.requests):
            rows = ids[features.offsets[index] : features.offsets[index + 1]]
            item_ids = [row["item_id"] for row in rows]
            found[rows[0]["request_id"]] = Built(
                rows[0]["request_id"], rows[0]["user_id"], item_ids, features.take([index])
            )
    return found


def assert_same_features(first, second):
    for name, array in vars(first).items():
        if isinstance(array, tuple | None):
            assert array == getattr(second, name)
        elif name not in ("clicked", "purchased"):
            assert array.tobytes() == getattr(second, name).tobytes(), name
