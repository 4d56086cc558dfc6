import weakref

import pytest

from afterclick.clock import DAY, HOUR, MINUTE
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.history.row import History
from afterclick.inference.warm import prepare
from afterclick.retrieval import graph as retrieval
from afterclick.retrieval.graph import intent_kinds, retrieve
from tests.support.logs import SPEC, START, build, event

NOW = START + DAY + HOUR
ITEMS = {
    "keyboard": "keyboards", "other keyboard": "keyboards", "sold out": "keyboards", "mouse": "mice",
    "novel": "books", "atlas": "books", "kettle": "kitchen", "pan": "kitchen",
}  # fmt: skip


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    paths = [["keyboard", "mouse"]] * 20 + [["keyboard", "sold out"]] * 30 + [["novel", "atlas"]] * 9
    paths += [["kettle", "atlas"]] * 9 + [["keyboard", "atlas"]]
    events = [
        event("click", f"u{n}", item, step) for n, path in enumerate(paths) for step, item in enumerate(path)
    ]
    events += [event("click", f"v{n}", "kettle", DAY + 30 * MINUTE) for n in range(5)]
    test = {"request_id": "r", "trigger_id": "keyboard", "clicked": True}
    events += [event("impression", "w", item, DAY + HOUR, **test) for item in ("mouse", "pan")]
    catalogue = [{"item_id": i, "category": c, "available": i != "sold out"} for i, c in ITEMS.items()]
    return build(
        tmp_path_factory.mktemp("retrieve"), events, catalogue=catalogue, validation_from=NOW, test_from=NOW
    )


def retrieved(dataset, trigger_id, limit):
    shop = SPEC, dataset.catalogue(), dataset.aggregates(), History()
    return retrieve(*shop, now=NOW, trigger_id=trigger_id, limit=limit)


def test_recall_draws_on_the_graph_the_category_and_trends(dataset):
    assert retrieved(dataset, "keyboard", 1) == ["mouse"]
    assert set(retrieved(dataset, "keyboard", 4)) == {"mouse", "kettle", "atlas", "other keyboard"}
    assert retrieved(dataset, "never heard of", 1) == retrieved(dataset, None, 1) == ["kettle"]


def test_recall_never_gives_the_trigger_or_an_unavailable_item(dataset):
    assert set(retrieved(dataset, "keyboard", 100)) == ITEMS.keys() - {"keyboard", "sold out"}


def test_each_item_is_similar_complementary_or_trending(dataset):
    candidates = ["other keyboard", "mouse", "atlas", "unknown"]
    kinds = intent_kinds(
        SPEC, dataset.catalogue(), dataset.aggregates(), now=NOW, trigger_id="keyboard", candidates=candidates
    )
    assert kinds == ["similar", "complementary", "trending", "trending"]


@pytest.mark.parametrize(
    "later", [0, SPEC.grace, SPEC.refresh], ids=["in the grace", "after it", "at the next"]
)
def test_no_request_works_out_the_trends_of_prepared_counts(dataset, monkeypatch, later):
    catalogue, aggregates = dataset.catalogue(), Aggregates(dataset.aggregates().tables, NOW + SPEC.refresh)
    prepare(SPEC, catalogue, aggregates)
    monkeypatch.delattr(retrieval, "_Trends")
    found = retrieve(
        SPEC, catalogue, aggregates, History(), now=aggregates.until + later, trigger_id=None, limit=1
    )
    assert found == ["kettle"]


def test_recall_does_not_keep_replaced_counts_or_catalogues_in_memory(dataset):
    catalogue, aggregates = dataset.catalogue(), dataset.aggregates()
    retrieve(SPEC, catalogue, aggregates, History(), now=NOW, trigger_id="keyboard", limit=1)
    held = weakref.ref(aggregates.views.item_stats.times), weakref.ref(catalogue)
    del catalogue, aggregates
    assert [reference() for reference in held] == [None, None]
