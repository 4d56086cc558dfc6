import random
from collections import Counter

from tests.support.files import browsing, event, prepare, write


def clicks(count=300, start=0):
    chance = random.Random(0)
    items = chance.choices(range(60), [1 / (1 + n) for n in range(60)], k=count)
    return [event(start + n, "click", f"u{n % 9}", f"i{item}") for n, item in enumerate(items)]


def test_each_click_is_shown_among_others_at_its_own_instant(tmp_path):
    prepared = prepare(tmp_path, clicks(), data={"negatives": 6})

    assert prepared.log.summary.sampled
    assert prepared.validation.events == {"click": 300}
    for click in prepared.of("click"):
        shown = prepared.of("impression", request_id=click["request_id"])
        assert [row["item_id"] for row in shown if row["clicked"]] == [click["item_id"]]
        assert len({row["item_id"] for row in shown}) == len(shown) <= 7
        assert {(r["timestamp"], r["user_id"], r["sampled"]) for r in shown} == {
            (click["timestamp"], click["user_id"], True)
        }


def test_negatives_favour_popular_items_without_looking_ahead(tmp_path):
    later_hit = [event(1000 + n, "click", f"u{n % 9}", "hit") for n in range(300)]

    prepared = prepare(tmp_path, clicks() + later_hit)

    before = [row for row in prepared.of("impression") if row["timestamp"] < later_hit[0]["timestamp"]]
    negatives = Counter(row["item_id"] for row in before if not row["clicked"])
    assert negatives["i0"] > 4 * negatives["hit"] > 0


def test_a_basket_is_one_request_and_its_purchases_count_as_clicks(tmp_path):
    rows = [
        event(n, "purchase", [None, "u"][n % 2], f"i{n + k}", value=5.0) for n in range(30) for k in (0, 1)
    ]

    prepared = prepare(tmp_path, rows)

    assert sum(prepared.validation.requests.values()) == 30
    assert len(prepared.of("click")) == len(prepared.of("impression", clicked=True, purchased=True)) == 60
    assert sum(row["value"] or 0 for row in prepared.rows) == 300


def test_clicks_filed_apart_from_their_impressions_need_no_negatives(tmp_path):
    kinds = ("impression", "click", "purchase")
    events = [write(tmp_path / f"{k}.parquet", [r for r in browsing() if r["event"] == k]) for k in kinds]

    assert prepare(tmp_path / "apart", data={"events": events}).rows == prepare(tmp_path, browsing()).rows


def test_sampled_and_real_negatives_never_share_an_evaluation(tmp_path):
    def evaluated(prepared):
        return {row["sampled"] for row in prepared.of("impression") if row["part"] > 0}

    few = prepare(tmp_path / "few", clicks(start=-400), server=browsing(10))
    many = prepare(tmp_path / "many", clicks(start=-400), server=browsing(300))

    assert (evaluated(few), few.log.summary.sampled) == ({True}, True)
    assert (evaluated(many), many.log.summary.sampled) == ({False}, False)
    assert {row["sampled"] for row in many.of("impression", part=0)} == {True, False}
