import random

import numpy as np
import pytest

from afterclick.clock import HOUR
from afterclick.data.catalogue_changes import read_objects
from afterclick.data.schema import SPLITS
from afterclick.eventlog import clock
from afterclick.features.encoding.encoder import Encoder
from afterclick.online import catalogue_history, publishing
from afterclick.online.catalogue import apply_changes
from afterclick.online.materialize import materialize
from afterclick.online.publishing import SnapshotFiles
from afterclick.storage import Location
from tests.online.test_refresh import shop_with_delays
from tests.support.online import Replica, build, latest_totals


@pytest.fixture
def shop(backend_settings, online_dataset, monkeypatch):
    """A replica whose clock also dates the catalogue's changes."""
    replica = Replica(backend_settings, online_dataset)
    monkeypatch.setattr(clock, "wall_clock", lambda: replica.now)
    materialize(online_dataset, backend_settings)
    replica.snapshots.poll([replica.spec])
    return replica


def update(replica, *items):
    apply_changes(
        replica.engine, SnapshotFiles(replica.settings), lambda types, _: read_objects(items, types)
    )
    replica.snapshots.poll([replica.spec])


def price(catalogue, item_id, instant):
    then = catalogue.at(instant)
    return then.describe(then.attribute_keys("item_id")[then.rows([item_id])], "category").price[0]


def test_training_sees_the_catalogue_that_serving_saw(shop, online_config, tmp_path):
    chance, catalogues = random.Random(0), {}

    def change_items():
        if len(catalogues) % 4 == 1:
            values = {
                "price": [1, 20, 300],
                "category": ["a", "b"],
                "brand": ["x"],
                "available": [True, False],
            }
            chosen = {5, 6, *chance.sample(range(60), 15)}
            update(
                shop,
                *({"item_id": f"i{n}"} | {k: chance.choice(v) for k, v in values.items()} for n in chosen),
            )
        catalogues[shop.now] = shop.snapshots.catalogue

    shop.now += HOUR  # past the interval that the run counted before it was over
    served = shop_with_delays(shop, 30, change_items)
    dataset = build(online_config, tmp_path / "retrain", server=shop)
    catalogue, encoder = dataset.catalogue(), Encoder.fit(dataset, min_count=1)
    for shard in (shard for split in SPLITS for shard in dataset.shards(split)):
        features, request_ids = shard.features(), shard.ids()["request_id"].to_pylist()
        for index, start in enumerate(features.offsets[:-1]):
            if live := served.pop(request_ids[start], None):
                trained, then = features.take([index]), catalogues[live.time[0]]
                np.testing.assert_array_equal(trained.dense, live.dense)
                np.testing.assert_equal(
                    encoder.bind(catalogue).inputs(trained), encoder.bind(then).inputs(live)
                )
                np.testing.assert_array_equal(catalogue.at(live.time[0]).retrievable, then.retrievable)
    assert not served
    shop.now += HOUR
    assert latest_totals(shop.refreshed()) == latest_totals(dataset.aggregates())


def test_an_update_leaves_earlier_features_alone_and_the_next_run_learns_of_it(
    shop, online_config, online_dataset, tmp_path
):
    added = {"item_id": "a mug", "title": "Mug", "price": 3}
    update(shop, {"item_id": "i1", "price": 999, "category": "new"}, added)
    shop.now += HOUR
    dataset = build(online_config, tmp_path / "night", server=shop)
    for before, after in zip(online_dataset.all_shards, dataset.all_shards, strict=True):
        np.testing.assert_equal(vars(after.features()), vars(before.features()))
    catalogue = dataset.catalogue()
    rows = catalogue.rows(["a mug"])
    assert catalogue.values("title", rows) == ["Mug"]
    assert [catalogue.on_sale(rows, time)[0] for time in (dataset.summary.last, shop.now)] == [False, True]

    update(shop, {"item_id": "i1", "price": 5})  # while the run goes on
    materialize(dataset, shop.settings)
    shop.snapshots.poll([shop.spec])
    live = shop.snapshots.catalogue
    assert live.values("price", live.rows(["i1", "a mug"])) == [5, 3]


def test_a_changed_items_file_counts_from_when_it_went_live(shop, online_config, online_dataset, tmp_path):
    (tmp_path / "items.csv").write_text("item_id,price\n" + "".join(f"i{n},7\n" for n in range(60)))
    override, usual = f"data.items={tmp_path / 'items.csv'}", price(online_dataset.catalogue(), "i1", 0)
    times = [shop.now - 1, shop.now, shop.now + 2 * HOUR]
    for night in ("first", "second"):
        shop.now += HOUR
        dataset = build(online_config, tmp_path / night, override, server=shop)
        # Before the first catalogue went live, only the file can tell.
        assert [price(dataset.catalogue(), "i1", time) for time in times] == [7, usual, 7]
        materialize(dataset, shop.settings)


def test_an_update_from_before_a_replay_began_holds_throughout_it(local_replica, online_config, tmp_path):
    update(local_replica, {"item_id": "i1", "price": 999})
    clock.start_clock(local_replica.engine, "replay")
    catalogue = build(online_config, tmp_path / "night", server=local_replica).catalogue()
    assert (
        price(catalogue, "i1", local_replica.now) == 999 != price(catalogue, "i1", local_replica.now - HOUR)
    )


def test_a_stream_of_updates_keeps_to_a_few_small_files(shop, online_config, tmp_path, monkeypatch):
    monkeypatch.setattr(catalogue_history, "SEGMENT", 2)
    monkeypatch.setattr(catalogue_history, "MOST_VALUES", 4)
    monkeypatch.setattr(publishing, "CHANGED_BYTES", 150)
    times = []
    for number in range(10):
        shop.now += HOUR
        times.append(shop.now)
        update(shop, {"item_id": "i0", "price": number}, {"item_id": f"i{number + 1}", "title": "Mug"})
    folder = Location(shop.settings.storage_url) / "online" / "snapshots"
    kinds = [file.name.partition("-")[0] for file in folder.children()]
    assert kinds.count("history") == 2
    assert kinds.count("catalogue") <= 5
    assert shop.snapshots.catalogue.table["title"].drop_null().to_pylist() == ["Mug"] * 10
    dataset = build(online_config, tmp_path / "night", server=shop)
    listed = dataset.own_items()["price"][0].as_py()
    assert [price(dataset.catalogue(), "i0", time) for time in times[4:]] == [listed, 5, 6, 7, 8, 9]
