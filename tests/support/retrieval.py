"""A shop with planted patterns, and a short way to train retrieval and ask it things."""

import random
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import yaml

from afterclick.clock import HOUR, MINUTE
from afterclick.config.load import load_config
from afterclick.data.log import Log
from afterclick.data.prepare import prepare_log
from afterclick.data.schema import INSTANT, ITEMS
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.catalogue import Catalogue
from afterclick.features.history.row import History, HistoryEvent
from afterclick.features.keys import keys_of
from afterclick.features.live import request_features
from afterclick.features.offline.build import build_dataset
from afterclick.features.spec import MOST_TRIGGERS, FeatureSpec
from afterclick.retrieval.config import RetrievalConfig
from afterclick.retrieval.examples import Examples
from afterclick.retrieval.live import retrieve_for
from afterclick.retrieval.retriever import Retriever
from afterclick.retrieval.seeds import SEED_CLICKS, Seeds
from afterclick.storage import Location
from afterclick.training.device import CPU
from afterclick.training.lists.targets import Targets
from tests.support.logs import START, event

KINDS = ("tent", "kettle", "guitar", "novel", "saddle", "lamp")
PRODUCTS = [
    {"item_id": f"{kind}{n}", "title": f"{kind} {kind}{n}", "category": kind, "available": True}
    for kind in KINDS
    for n in range(10)
]
IDS = [product["item_id"] for product in PRODUCTS]
STOCK = ITEMS.append(pa.field("title", pa.string()))


def kind_of(item_id):
    return item_id.rstrip("0123456789")


def catalogue_of(products=PRODUCTS):
    return Catalogue(pa.Table.from_pylist(products, STOCK))


def planted_groups(count, seed=0, sizes=(2, 5)):
    """Visits or orders, each of distinct items of one kind."""
    chance = random.Random(seed)
    kinds = chance.choices(KINDS, k=count)
    return [[f"{kind}{n}" for n in chance.sample(range(10), chance.randint(*sizes))] for kind in kinds]


def visit_events(visits, kind="click", users=None):
    """One visit an hour, each by a user of its own unless there are only so many `users`."""
    return [
        event(kind, f"u{number % (users or len(visits))}", item_id, number * HOUR + step * MINUTE)
        for number, visit in enumerate(visits)
        for step, item_id in enumerate(visit)
    ]


def order_events(orders, users=40, pause=0):
    """One order an hour, with a `pause` between its lines."""
    return [
        event("purchase", f"c{n % users}", item_id, n * HOUR + 30 * MINUTE + line * pause, order_id=f"o{n}")
        for n, order in enumerate(orders)
        for line, item_id in enumerate(order)
    ]


def write_config(folder, events, products=PRODUCTS, also=None):
    """A log in files, as a user has it, which may `also` have a second source of events."""
    folder.mkdir(parents=True, exist_ok=True)
    write_events(folder / "events.parquet", events)
    data = {"events": "events.parquet"}
    if also:
        write_events(folder / "also.parquet", also)
        data["events"] = ["events.parquet", "also.parquet"]
    if products:
        pq.write_table(pa.Table.from_pylist(products, STOCK), folder / "items.parquet")
        data["items"] = "items.parquet"
    (folder / "afterclick.yaml").write_text(yaml.safe_dump({"data": data}))
    return folder / "afterclick.yaml"


def write_events(path, events):
    names = dict.fromkeys(name for row in events for name in row)
    schema = pa.schema((name, INSTANT if name == "timestamp" else pa.string()) for name in names)
    pq.write_table(pa.Table.from_pylist(sorted(events, key=lambda row: row["timestamp"]), schema), path)


def dataset_of(folder, events, products=PRODUCTS, overrides=(), also=None):
    config, root = load_config(write_config(folder, events, products, also), overrides), Location(str(folder))
    prepare_log(config, root / "log")
    return build_dataset(Log.open(root / "log"), config.features.spec(), root / "dataset")


def examples_of(visits=(), orders=(), *, customers=None, instants=None):
    """Of the planted catalogue, without a log. By default all are at one instant, by different users."""
    catalogue, clicks = (
        catalogue_of(),
        [(visit[:n], [visit[n]]) for visit in visits for n in range(1, len(visit))],
    )
    both = clicks + [([], order) for order in orders]
    triggers, earlier = (np.zeros((len(both), width), np.int32) for width in (MOST_TRIGGERS, SEED_CLICKS))
    for number, (before, _) in enumerate(clicks):
        trigger, *others = catalogue.rows(before[::-1])[: 1 + SEED_CLICKS]
        triggers[number, 0], earlier[number, : len(others)] = trigger, others
    return Examples(
        catalogue=catalogue,
        known_at=np.array(instants or [START] * len(both), np.int64),
        users=keys_of(customers or [f"u{number}" for number in range(len(both))]),
        is_order=np.arange(len(both)) >= len(clicks),
        seeds=Seeds(triggers, earlier, 7 * (earlier > 0).astype(np.int8)),
        offsets=np.cumsum([0, *(len(targets) for _, targets in both)]),
        targets=catalogue.rows([item_id for _, targets in both for item_id in targets]).astype(np.int32),
    )


def history_of(now, **by_kind):
    """Each kind's items, oldest first and a minute apart."""
    events = [
        HistoryEvent(kind, item_id, at := now - (len(item_ids) - n) * MINUTE, at)
        for kind, item_ids in by_kind.items()
        for n, item_id in enumerate(item_ids)
    ]
    return History().adding(events, 0)


@dataclass(frozen=True)
class Retrieval:
    """A retriever as a server holds it."""

    retriever: Retriever
    catalogue: Catalogue = field(default_factory=catalogue_of)
    aggregates: Aggregates = field(default_factory=lambda: Aggregates.empty(START))
    spec: FeatureSpec = field(default_factory=FeatureSpec)
    now: int = START

    @classmethod
    def of(cls, source, examples=None, **settings):
        untrained = Retriever.untrained(RetrievalConfig(sources=(source,), **settings), catalogue_of())
        return cls(untrained.learning(examples or examples_of(), 0, CPU))

    @classmethod
    def trained_on(cls, dataset, **settings):
        catalogue, spec = dataset.catalogue(), dataset.spec
        untrained = Retriever.untrained(RetrievalConfig(**settings), catalogue)
        retriever = untrained.learning(Targets.of(dataset).examples, 0, CPU)
        return cls(retriever, catalogue, dataset.aggregates(), spec, dataset.summary.last + 2 * spec.refresh)

    def selling(self, products):
        return replace(self, catalogue=catalogue_of(products))

    def retrieve(self, *trigger_ids, count=9, **past):
        live = self.spec, self.catalogue, self.aggregates, history_of(self.now, **past)
        bound = self.retriever.bind(self.catalogue, self.spec)
        return retrieve_for(bound, *live, now=self.now, trigger_ids=trigger_ids, count=count)

    def scores(self, *trigger_ids, candidates=IDS, **past):
        """By column, each candidate's score."""
        features = request_features(
            self.spec,
            self.catalogue,
            self.aggregates,
            history_of(self.now, **past),
            user_id="someone",
            now=self.now,
            trigger_id=trigger_ids[-1] if trigger_ids else None,
            earlier_trigger_ids=trigger_ids[:-1],
            candidates=candidates,
            context={},
        )
        bound = self.retriever.bind(self.catalogue, self.spec)
        columns = zip(bound.columns, bound.scores(features).T.tolist(), strict=True)
        return {name: dict(zip(candidates, values, strict=True)) for name, values in columns}
