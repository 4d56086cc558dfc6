"""What each objective's retrieved lists earn in the simulated shop, by the shop's own formula.

    python -m benchmarks.objective [--requests 20000] [--seed 0] [--logs impressions clicks orders]

One log is also read without its impressions, and as orders alone. On each, the default model is trained once
and given each objective. It then fills pages of the test window, which it has not learnt from.
"""

import argparse
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

import afterclick
from afterclick.evaluation.lists.baselines import baseline_lists
from afterclick.evaluation.lists.cases import Case
from afterclick.evaluation.lists.replay import Replay, model_of
from afterclick.features.offline.dataset import Dataset
from afterclick.inference.ranker import Ranker
from afterclick.objective.config import Objective
from afterclick.simulation.log import write_log
from afterclick.simulation.shop import Floats, Rows, Shop
from afterclick.simulation.visits import LIST_LENGTH, MEAN_QUANTITY, PAGE_TIME, Pages
from afterclick.training.sales import fit_sales_model

OBJECTIVES: tuple[Objective, ...] = get_args(Objective)
LOGS = {
    "impressions": ["impression", "click", "cart", "purchase"],
    "clicks": ["click", "cart", "purchase"],
    "orders": ["purchase"],
}
_STRANGERS = 200
_CONTEXT = {"scenario": "product"}


def write_as(kind: str, shop: Shop, folder: Path, requests: int) -> tuple[Path, pa.Table]:
    """The shop's log, with only what a shop without impressions, or without clicks, would have.

    Returns its config, and all that really happened.
    """
    config = write_log(shop, folder, requests=requests)
    everything = pq.read_table(folder / "events.parquet")
    events = everything.filter(pc.field("event").isin(LOGS[kind]))
    if kind != "impressions":
        events = events.select(["timestamp", "event", "user_id", "item_id", "value"])
    pq.write_table(events, folder / "events.parquet")
    return config, everything


def truth(shop: Shop, pages: Pages, items: Rows, positions: Rows) -> dict[Objective, Floats]:
    """Pages × items: what each is expected to earn."""
    users, triggers, times = (column[:, None] for column in pages)
    clicks = shop.click_probability(users, triggers, items, times, positions)
    purchases = clicks * shop.purchase_probability(users, items)
    gmv = purchases * shop.stock.price[items] * MEAN_QUANTITY
    return {"clicks": clicks, "purchases": purchases, "gmv": gmv}


def best_lists(shop: Shop, pages: Pages, objective: Objective) -> Rows:
    return _best(truth(shop, pages, np.arange(shop.items)[None], np.zeros(1, np.int64))[objective], pages)


def best_for_strangers(shop: Shop, pages: Pages) -> Rows:
    """The most clicks that knowing all about the items, but nothing of the shopper, could bring."""
    items, top = np.arange(shop.items)[None], np.zeros(1, np.int64)
    strangers = shop.draw_users(np.random.default_rng(0), _STRANGERS)
    expected = np.array(
        [
            shop.click_probability(strangers[:, None], trigger, items, time, top).mean(axis=0)
            for trigger, time in zip(pages.triggers, pages.times, strict=True)
        ]
    )
    return _best(expected, pages)


def _best(expected: Floats, pages: Pages) -> Rows:
    expected[np.arange(len(expected)), pages.triggers] = 0
    return np.argsort(-expected)[:, :LIST_LENGTH]


def product_pages(events: pa.Table, since: int, count: int) -> Pages:
    """A sample of those that shoppers opened."""
    tops = events.filter((pc.field("event") == "impression") & (pc.field("position") == 0))
    tops = tops.filter(pc.field("trigger_id").is_valid()).sort_by("timestamp")
    users, triggers = (numbers(tops[column].to_pylist()) for column in ("user_id", "trigger_id"))
    pages = Pages(users, triggers, tops["timestamp"].cast("int64").to_numpy())
    return pages.take(
        np.sort(np.random.default_rng(0).permutation(np.flatnonzero(pages.times >= since))[:count])
    )


def served_lists(ranker: Ranker, dataset: Dataset, pages: Pages) -> Rows:
    cases = [
        Case(f"u{user}", time, time, (f"i{trigger}",), frozenset(), False)
        for user, trigger, time in zip(*(column.tolist() for column in pages), strict=True)
    ]
    replay = Replay(dataset, cases)
    replay.requests = {case: each._replace(context=_CONTEXT) for case, each in replay.requests.items()}
    lists = replay.lists(model_of(ranker.bind(dataset.catalogue()), dataset, ""), cases)
    return as_rows([lists[case] for case in cases])


def as_rows(lists: Sequence[Sequence[str]]) -> Rows:
    return np.array([numbers(items[:LIST_LENGTH]) for items in lists])


def numbers(ids: Sequence[str]) -> Rows:
    return np.array([int(each[1:]) for each in ids])


def print_earnings(shop: Shop, dataset: Dataset, ranker: Ranker, pages: Pages) -> None:
    counted = baseline_lists(dataset, dataset.catalogue(), [[f"i{item}"] for item in pages.triggers])
    lists = {name.replace("_", "-"): as_rows(each) for name, each in counted.items()}
    for objective in OBJECTIVES:
        with_objective = replace(ranker, sales=fit_sales_model(dataset, objective))
        lists[f"objective: {objective}"] = served_lists(with_objective, dataset, pages)
    lists["best possible for clicks, knowing no shopper"] = best_for_strangers(shop, pages)
    lists |= {f"best possible for {each}": best_lists(shop, pages, each) for each in OBJECTIVES}

    print("| For 100 lists of ten | Clicks | Purchases | GMV |\n|---|--:|--:|--:|")
    for name, items in lists.items():
        clicks, purchases, gmv = (
            100 * each.sum(axis=1).mean()
            for each in truth(shop, pages, items, np.arange(LIST_LENGTH)).values()
        )
        print(f"| {name} | {clicks:.1f} | {purchases:.2f} | {gmv:.0f} |", flush=True)


def print_repeats(shop: Shop, dataset: Dataset, ranker: Ranker, events: pa.Table) -> None:
    """Each buyer of the test window opens another item's page a minute after the purchase."""
    sales = events.filter(pc.field("event") == "purchase").sort_by("timestamp")
    users, items = (numbers(sales[column].to_pylist()) for column in ("user_id", "item_id"))
    times, random = sales["timestamp"].cast("int64").to_numpy(), np.random.default_rng(0)
    bought_at = np.full((shop.users, shop.items), np.iinfo(np.int64).max)
    np.minimum.at(bought_at, (users, items), times)
    late = np.flatnonzero(times >= dataset.summary.test_from)
    repeats = np.mean(bought_at[users[late], items[late]] < times[late])
    print(f"Of {len(late)} test purchases, {repeats:.1%} are of an item that the buyer had bought before.")

    pages = Pages(users[late], shop.draw_entries(random, users[late]), times[late] + PAGE_TIME)
    for name, lists in {
        "The model's lists": served_lists(ranker, dataset, pages),
        "The best possible": best_lists(shop, pages, "clicks"),
    }.items():
        just_bought = (lists == items[late, None]).any(axis=1).mean()
        owned = (bought_at[pages.users[:, None], lists] < pages.times[:, None]).mean()
        print(f"{name}: {just_bought:.1%} hold the item just bought, and {owned:.1%} of items were bought.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--requests", type=int, default=20_000, help="in the log")
    parser.add_argument("--pages", type=int, default=500, help="on which lists are measured")
    parser.add_argument("--seed", type=int, default=0, help="of the shop")
    parser.add_argument("--logs", nargs="+", choices=LOGS, default=list(LOGS))
    options = parser.parse_args()
    shop = Shop(seed=options.seed)
    for kind in options.logs:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            path, events = write_as(kind, shop, folder / "shop", options.requests)
            config = afterclick.load_config(path)
            dataset = afterclick.prepare(config, folder / "features")
            ranker = afterclick.train(config, dataset).ranker
            print(f"\nA log of {kind}: {dataset.summary.events}\n")
            print_earnings(
                shop, dataset, ranker, product_pages(events, dataset.summary.test_from, options.pages)
            )
            print_repeats(shop, dataset, ranker, events)


if __name__ == "__main__":
    main()
