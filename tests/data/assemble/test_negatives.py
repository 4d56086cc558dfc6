import random
from collections import Counter

import numpy as np
import pytest

from afterclick.data.validation.result import InvalidLogError
from afterclick.metrics import auc
from tests.support.files import as_csv, browsing, event, prepare, write


def clicks(count=300, start=0):
    chance = random.Random(0)
    items = chance.choices(range(60), [1 / (1 + n) for n in range(60)], k=count)
    return [event(start + n, "click", f"u{n % 9}", f"i{item}") for n, item in enumerate(items)]


def catalogue(folder, ids):
    return write(folder / "items.csv", as_csv([{"item_id": item, "category": "c"} for item in ids]))


def test_each_click_is_shown_among_others_at_its_own_instant(tmp_path):
    items = catalogue(tmp_path, [f"i{n}" for n in range(70)])

    prepared = prepare(tmp_path, clicks(), data={"negatives": 6, "items": items})

    assert prepared.log.summary.sampled
    assert prepared.validation.events == {"click": 300}
    for click in prepared.of("click"):
        shown = prepared.of("impression", request_id=click["request_id"])
        assert [row["item_id"] for row in shown if row["clicked"]] == [click["item_id"]]
        assert len({row["item_id"] for row in shown}) == len(shown) <= 7
        assert {(r["timestamp"], r["user_id"], r["sampled"]) for r in shown} == {
            (click["timestamp"], click["user_id"], True)
        }


def test_without_a_catalogue_a_request_shows_only_items_seen_before_it(tmp_path):
    rows = clicks()
    first_seen = {row["item_id"]: row["timestamp"] for row in reversed(rows)}

    prepared = prepare(tmp_path, rows)

    assert all(first_seen[row["item_id"]] < row["timestamp"] for row in prepared.of("impression"))
    assert len(prepared.of("click", request_id=None)) == len(first_seen)
    assert len(prepared.of("impression", clicked=True)) == len(rows) - len(first_seen)


def test_an_item_first_seen_at_a_requests_own_instant_is_not_drawn(tmp_path):
    newcomers = [event(n, "click", "scout", f"new{n}") for n in range(300)]
    first_seen = {row["item_id"]: row["timestamp"] for row in newcomers}

    prepared = prepare(tmp_path, clicks() + newcomers)

    drawn = [row for row in prepared.of("impression") if row["item_id"] in first_seen]
    assert drawn
    assert all(first_seen[row["item_id"]] < row["timestamp"] for row in drawn)


def test_a_log_that_never_repeats_an_item_says_what_it_lacks(tmp_path):
    with pytest.raises(InvalidLogError, match="must come twice"):
        prepare(tmp_path, [event(n, "click", "u", f"i{n}") for n in range(20)])


@pytest.mark.parametrize("listed", ["none", "all", "clicked"])
@pytest.mark.parametrize(("skew", "low", "high"), [(0, 0.47, 0.53), (0.8, 0.65, 1)], ids=["noise", "skewed"])
def test_earlier_clicks_predict_the_positive_only_where_items_really_differ(
    tmp_path, listed, skew, low, high
):
    ids = [f"i{n}" for n in range(3000)]
    picks = random.Random(0).choices(ids, [(10 + n) ** -skew for n in range(len(ids))], k=4000)
    rows = [event(n, "click", f"u{n % 50}", item) for n, item in enumerate(picks)]
    data = {} if listed == "none" else {"items": catalogue(tmp_path, ids if listed == "all" else set(picks))}

    prepared = prepare(tmp_path, rows, data=data)

    so_far, examples = Counter(), []
    for row in sorted(prepared.rows, key=lambda row: (row["timestamp"], row["event"] == "click")):
        if row["event"] == "click":
            so_far[row["item_id"]] += 1
        else:
            examples.append((row["clicked"], so_far[row["item_id"]]))
    clicked, counts = np.array(examples[len(examples) // 2 :], float).T
    assert low < auc(clicked > 0, counts) < high


def test_a_basket_is_one_request_and_its_purchases_count_as_clicks(tmp_path):
    rows = [
        event(n, "purchase", [None, "u"][n % 2], f"i{n + k}", value=5.0) for n in range(30) for k in (0, 1)
    ]

    prepared = prepare(tmp_path, rows, data={"items": catalogue(tmp_path, [f"i{n}" for n in range(40)])})

    assert sum(prepared.validation.requests.values()) == 30
    assert len(prepared.of("click")) == len(prepared.of("impression", clicked=True, purchased=True)) == 60
    assert sum(row["value"] or 0 for row in prepared.rows) == 300


def test_clicks_filed_apart_from_their_impressions_need_no_negatives(tmp_path):
    kinds = ("impression", "click", "purchase")
    events = [write(tmp_path / f"{k}.parquet", [r for r in browsing() if r["event"] == k]) for k in kinds]

    assert prepare(tmp_path / "apart", data={"events": events}).rows == prepare(tmp_path, browsing()).rows


def test_sampled_and_real_negatives_never_share_an_evaluation(tmp_path):
    def evaluated(prepared):
        return {row["sampled"] for row in prepared.of("impression") if row["split"] in (1, 2)}

    few = prepare(tmp_path / "few", clicks(start=-400), server=browsing(10))
    many = prepare(tmp_path / "many", clicks(start=-400), server=browsing(300))

    assert (evaluated(few), few.log.summary.sampled) == ({True}, True)
    assert (evaluated(many), many.log.summary.sampled) == ({False}, False)
    assert {row["sampled"] for row in many.of("impression", split=0)} == {True, False}
