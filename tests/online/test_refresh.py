import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from afterclick.clock import DAY, HOUR, MINUTE, SECOND, wall_clock
from afterclick.data.schema import SPLITS
from afterclick.eventlog import archive
from afterclick.eventlog.clock import start_clock
from afterclick.eventlog.events import Incoming
from afterclick.features.aggregates import ledger
from afterclick.features.live import request_features
from afterclick.online import ledgers, refresh
from afterclick.online.materialize import materialize
from afterclick.storage import Location
from tests.support.online import Replica, build, latest_totals


def shop_with_delays(replica, requests, meanwhile=lambda: None):
    """Serve requests whose events come late and shuffled. Returns the features that each was scored on."""
    chance, on_their_way, served = random.Random(0), [], {}
    for _ in range(requests):
        replica.now += chance.randrange(SECOND, MINUTE)
        chance.shuffle(on_their_way)
        replica.ingest.add([event for due, event in on_their_way if due <= replica.now])
        on_their_way = [(due, event) for due, event in on_their_way if due > replica.now]
        replica.now += SECOND

        user = chance.choice(["u1", "u2", "u3", "new"])
        given = chance.choice([None, f"i{chance.randrange(60)}"])
        items = sorted(f"i{number}" for number in chance.sample(range(60), 4))
        aggregates, history = replica.refreshed(), replica.history(user)
        meanwhile()
        trigger = given or history.trigger_at(replica.now, replica.spec)
        request = replica.rank(user, trigger_id=trigger, trigger_given=bool(given))
        served[request] = request_features(
            *(replica.spec, replica.snapshots.catalogue, aggregates, history),
            user_id=user,
            now=replica.now,
            trigger_id=trigger,
            candidates=items,
            context={},
        )
        happened = [Incoming("impression", user, item, replica.now + 1, request) for item in items]
        happened.append(Incoming("click", user, chance.choice(items), replica.now + 2, request))
        happened.append(Incoming(chance.choice(["click", "cart", "purchase"]), user, "i5", replica.now + 3))
        happened += [chance.choice(happened), Incoming("click", user, "i6", replica.now + 4, request)]
        happened += [
            Incoming(kind, user, items[0], replica.now + 5, f"x{replica.now}")
            for kind in ("impression", "click")
        ]
        on_their_way += [(replica.now + chance.choice([0, 0, 2, 12]) * MINUTE, event) for event in happened]
    replica.now += SECOND
    replica.ingest.add([event for _, event in on_their_way])
    return served


def test_training_sees_what_serving_saw_when_events_are_delayed(replica, online_config, tmp_path):
    served = shop_with_delays(replica, requests=40)
    dataset = build(online_config, tmp_path / "retrain", server=replica)
    compared = 0
    for shard in (shard for part in SPLITS for shard in dataset.shards(part)):
        features, request_ids = shard.features(), shard.ids()["request_id"].to_pylist()
        for index, start in enumerate(features.offsets[:-1]):
            if live := served.get(request_ids[start]):
                trained = features.take(np.array([index]))
                for name in ("time", "trigger", "history", "items", "dense", "request_dense"):
                    np.testing.assert_array_equal(getattr(live, name), getattr(trained, name), err_msg=name)
                compared += 1
    assert compared == 40
    replica.now += HOUR
    assert latest_totals(replica.refreshed()) == latest_totals(dataset.aggregates())


def test_limits_and_links_span_refreshes_and_runs(local_replica, online_config, tmp_path, monkeypatch):
    monkeypatch.setattr(ledgers, "SEGMENT", 50)
    monkeypatch.setattr(ledger, "MOST_PER_DAY", (500, 150, *ledger.MOST_PER_DAY[2:]))
    chance = random.Random(0)
    for number in range(8):
        local_replica.now += 5 * HOUR
        clicks = [
            Incoming("click", "u1", f"i{chance.randrange(400)}") for _ in range(chance.choice([5, 200]))
        ]
        local_replica.ingest.add(clicks)
        local_replica.now += HOUR
        aggregates = local_replica.refreshed()
        if number == 3:
            materialize(
                build(online_config, tmp_path / "night", server=local_replica), local_replica.settings
            )
    expected = build(online_config, tmp_path / "retrain", server=local_replica).aggregates()
    assert latest_totals(aggregates) == latest_totals(expected)


def test_a_long_backlog_gives_the_same_counts_in_steps(local_replica, online_config, tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "CHUNK", 4)
    monkeypatch.setattr(refresh, "STEP", 6)
    for number in range(6):
        local_replica.now += MINUTE
        local_replica.log.append([Incoming("click", "u1", f"i{number + n}") for n in range(3)])
    local_replica.now += 100 * DAY
    assert local_replica.maintenance.retain(local_replica.now - 10 * DAY - 2 * MINUTE) == 9
    expected = build(online_config, tmp_path / "retrain", server=local_replica).aggregates()
    assert latest_totals(local_replica.refreshed()) == latest_totals(expected)


def test_replicas_that_refresh_at_once_count_each_event_once(replica, online_dataset):
    before = latest_totals(replica.refreshed())["item_stats"]
    replica.ingest.add([Incoming("click", "u1", "brand new")])
    replicas = [Replica(replica.settings, online_dataset) for _ in range(3)]
    for other in replicas:
        other.now += HOUR
    with ThreadPoolExecutor(3) as pool:
        refreshed = list(pool.map(Replica.refreshed, replicas))
    for other, aggregates in zip(replicas, refreshed, strict=True):
        after = latest_totals(aggregates)["item_stats"]
        assert [row[1:] for row in after if row[0] not in {old[0] for old in before}] == [[0, 0, 1, 0]]
        assert aggregates.until >= other.spec.counts_as_of(other.now)
        catalogue = other.snapshots.catalogue
        assert catalogue.ids(catalogue.rows(["brand new"])) == ["brand new"]


def test_counts_are_published_within_the_grace_before_any_request_is_due_them(local_replica):
    spec = local_replica.spec
    edge = spec.counts_as_of(local_replica.now + HOUR)
    local_replica.now = edge + spec.grace // 2 - 1
    assert local_replica.refreshed().until == edge - spec.refresh
    local_replica.now += 1
    assert local_replica.refreshed().until == edge > spec.counts_as_of(local_replica.now)


def test_old_snapshots_are_deleted(local_replica):
    for _ in range(5):
        local_replica.ingest.add([Incoming("click", "u1", "i1")])
        local_replica.now += HOUR
        local_replica.refreshed()
    files = (Location(local_replica.settings.storage_url) / "online" / "snapshots").children()
    assert (
        sum(file.name.startswith("aggregates") for file in files) == 3
    )  # the base, the latest and the one before


def test_a_replay_after_serving_on_the_wall_clock_starts_from_the_data_set(local_replica, online_dataset):
    end, local_replica.now = local_replica.now, wall_clock()
    assert local_replica.refreshed().until > end + DAY
    materialize(online_dataset, local_replica.settings)
    start_clock(local_replica.engine, "replay")
    local_replica.now = end
    assert local_replica.refreshed().until == online_dataset.aggregates().until
