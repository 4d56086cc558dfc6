"""What rules cost in a catalogue of 850,000 items: `python -m benchmarks.filters FOLDER`.

The ranker and the counts are the small shop's. The other items are made up, and each gets a vector near that
of a real one. Every request has a filter of its own, and is timed in process, from its JSON to its items.
"""

import sys
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc
import torch

from afterclick.features.catalogue import ADDED_AT, RESERVED_ROWS, Catalogue
from afterclick.features.history.row import History
from afterclick.inference.candidates import DEFAULT_K, Model
from afterclick.inference.warm import prepare
from afterclick.retrieval.retriever import Retriever
from afterclick.serving.messages import RankRequest
from afterclick.serving.ranking import Stopwatch, rank
from afterclick.training.device import CPU
from afterclick.training.lists.targets import Targets
from benchmarks.shops import Deployed
from benchmarks.timing import Row, seconds

ITEMS, _CASES = 850_000, 100

_REQUESTS: dict[str, Callable[[int], dict[str, Any]]] = {
    "No rules": lambda n: {},
    "One brand, 1% of the items": lambda n: {"filter": {"brand": f"b{n}"}},
    "A range of prices, 1%": lambda n: {"filter": {"price": {"min": n, "max": n + 1}}},
    "A country in a list, 1%": lambda n: {"filter": {"ships_to": f"c{n}"}},
    "Three conditions, 1% together": lambda n: {
        "filter": {"brand": [f"b{n % 90 + i}" for i in range(4)], "price": {"max": 50}, "not": {"sale": True}}
    },
    "Two brands, 2%": lambda n: {"filter": {"brand": [f"b{n}", f"b{(n + 1) % 100}"]}},
    "A range of prices, 50%": lambda n: {"filter": {"price": {"min": n / 2, "max": n / 2 + 50}}},
    "A boost of one brand": lambda n: {"boost": [{"filter": {"brand": f"b{n}"}, "factor": 1.5}]},
    "One of each group of 5": lambda n: {"one_per_group": True},
    "A place for one of 1,000 new items": lambda n: {"new_item_share": 0.05},
}


def large_catalogue(shop: Deployed, random: np.random.Generator) -> Catalogue:
    own, numbers = shop.catalogue.table, np.arange(ITEMS)

    def named(prefix: str, values: Any) -> pa.Array:
        return pc.binary_join_element_wise(prefix, pa.array(values).cast(pa.string()), "")

    words = (named("w", random.integers(20_000, size=ITEMS)) for _ in range(4))
    countries = named("c", random.integers(300, size=3 * ITEMS))
    columns = {
        "item_id": pa.chunked_array([*own["item_id"].chunks, named("more", numbers[len(own) :])]),
        "category": own["category"].take(numbers % len(own)),
        "title": pc.binary_join_element_wise(*words, " "),
        "brand": named("b", random.integers(100, size=ITEMS)),
        "price": random.uniform(0, 100, ITEMS),
        "available": np.ones(ITEMS, bool),
        "sale": random.random(ITEMS) < 0.5,
        "ships_to": pa.ListArray.from_arrays(3 * np.arange(ITEMS + 1), countries),
        "group_id": named("g", random.permutation(ITEMS) // 5),
        ADDED_AT: (numbers >= ITEMS - 1000) * shop.aggregates.until,
    }
    return Catalogue(pa.table(columns))


def large_model(shop: Deployed) -> Model:
    random, ranker = np.random.default_rng(0), shop.bundle.ranker
    catalogue = large_catalogue(shop, random)
    assert ranker.retriever
    examples = replace(Targets.of(shop.dataset).examples, catalogue=catalogue)
    retriever = Retriever.untrained(replace(ranker.retriever.config, epochs=1), catalogue)
    retriever = retriever.learning(examples, 0, CPU)

    sequence = retriever.weights["sequence"]
    unseen = np.setdiff1d(np.arange(RESERVED_ROWS, len(catalogue)), sequence["rows"]).astype(np.int32)
    vectors = sequence["vectors"][random.integers(1, len(sequence["vectors"]), len(unseen))]
    vectors += random.standard_normal(vectors.shape, np.float32) / 16
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    more = {
        name: np.concatenate([sequence[name], new]) for name, new in (("rows", unseen), ("vectors", vectors))
    }
    retriever = replace(retriever, weights={**retriever.weights, "sequence": {**sequence, **more}})
    return Model("large", ranker.spec, catalogue, replace(ranker, retriever=retriever).bind(catalogue))


def timings(shop: Deployed, model: Model) -> Iterator[Row]:
    """The kinds of request take turns, so that a busy moment slows them all alike."""
    aggregates, now = shop.aggregates, shop.aggregates.until
    prepare(model.spec, model.catalogue, aggregates)

    def took(case: int, rules: dict[str, Any]) -> float:
        visit, history = shop.visit(case, 1), History().adding(shop.busy_past(now), 0)
        plain = {"user_id": visit.user_id, "trigger_id": visit.trigger_id}
        body = orjson.dumps(plain | {"one_per_group": False, "new_item_share": 0} | rules)

        def answer() -> None:
            ranking = rank(RankRequest.from_json(body), model, aggregates, history, now, Stopwatch())
            assert len(ranking.items) == DEFAULT_K

        return 1000 * seconds(answer)

    times: dict[str, list[float]] = {name: [] for name in _REQUESTS}
    for cases in np.split(np.arange(_CASES), 10):
        for name, rules in _REQUESTS.items():
            times[name] += [took(case, rules(case)) for case in cases.tolist()]
    for name, own in times.items():
        yield Row(name, "ms", float(np.median(own)))


def main(work: Path) -> None:
    torch.set_num_threads(1)
    shop = Deployed("small", work)
    model = large_model(shop)
    for name, each in (("A trained model", model), ("passthrough", replace(model, scorer=None))):
        rows = list(timings(shop, each))
        print(f"\n{name}")
        for row in rows:
            print(f"  {row.work:40}{row.ours:6.2f} ms{row.ours / rows[0].ours:6.2f}×")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
