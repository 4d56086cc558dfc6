import random
import statistics

import pytest

from afterclick.config.load import load_config
from afterclick.data.prepare import temporary_log
from afterclick.errors import InputError
from afterclick.evaluation.diagnose.analysis import diagnose
from afterclick.features.spec import FeatureSpec
from afterclick.simulation.log import write_log
from afterclick.simulation.shop import Shop
from tests.support.files import browsing, event, prepare, write


def with_categories(folder, rows):
    """An item's category is its first letter."""
    items = [{"item_id": f"{letter}{n}", "category": letter} for letter in "abc" for n in range(3)]
    return prepare(folder, rows, data={"items": write(folder / "items.parquet", items)}).log


@pytest.mark.parametrize(("taste_spread", "found"), [(1.0, True), (0.0, False)])
def test_the_effect_is_found_only_in_a_shop_that_has_it(tmp_path, taste_spread, found):
    config = load_config(write_log(Shop(users=200, taste_spread=taste_spread), tmp_path, requests=12_000))

    with temporary_log(config) as (log, _):
        diagnosis = diagnose(log, config.features.spec())

    assert diagnosis.found is found
    assert diagnosis.conclusion.startswith("TRDI is present" if found else "No TRDI found")


def test_only_recent_impressions_with_a_trigger_and_a_category_count(tmp_path):
    def request(minutes, clicked, trigger=None):
        shown = [event(minutes, "impression", "x", item, str(minutes), trigger_id=trigger) for item in shelf]
        return [*shown, event(minutes + 1, "click", "x", clicked, str(minutes))]

    shelf = ["a1", "a2", "b1", "c1", "c2", "uncatalogued"]
    old, no_trigger, derived_trigger = request(-30_000, "a1", "a0"), request(0, "a1"), request(10, "a2")
    log = with_categories(tmp_path, old + no_trigger + derived_trigger + request(20, "c1", "b0"))

    overall = diagnose(log, FeatureSpec(), min_impressions=3).overall

    assert (overall.relevant_ctr, overall.diverse_ctr) == (1 / 3, 1 / 7)
    assert diagnose(log, FeatureSpec(), min_impressions=4).overall is None


def test_a_difference_between_categories_is_not_one_between_users(tmp_path):
    chance, rows = random.Random(0), []
    for number in range(3000):
        user, trigger = f"u{number % 25}", "ab"[number % 2]
        for item in (f"{trigger}1", "c1"):
            rows.append(event(number, "impression", user, item, str(number), trigger_id=f"{trigger}0"))
            if chance.random() < (0.5 if item == "a1" else 0.2):
                rows.append(event(number, "click", user, item, str(number)))

    diagnosis = diagnose(with_categories(tmp_path, rows), FeatureSpec(), min_impressions=50)

    assert {g.category: g.ratio for g in diagnosis.categories} == pytest.approx({"a": 2.5, "b": 1}, rel=0.15)
    assert diagnosis.between_categories.found
    assert not any(group.spread.found for group in [diagnosis.overall, *diagnosis.categories])


def test_a_log_without_categories_or_impressions_is_refused(tmp_path):
    with pytest.raises(InputError, match="needs each item's category"):
        diagnose(prepare(tmp_path, browsing()).log, FeatureSpec())
    with pytest.raises(InputError, match="real impressions"):
        diagnose(
            with_categories(tmp_path, [event(n, "click", "x", f"a{n % 3}") for n in range(30)]), FeatureSpec()
        )


def test_the_categories_cover_the_same_users_as_the_headline(tmp_path):
    config = load_config(write_log(Shop(users=600, items=400, categories=10), tmp_path, requests=6_000))

    with temporary_log(config) as (log, _):
        diagnosis = diagnose(log, config.features.spec(), min_impressions=20)

    ratios = [group.ratio for group in diagnosis.categories]
    assert min(ratios) < diagnosis.overall.ratio < max(ratios)
    assert statistics.median(ratios) == pytest.approx(diagnosis.overall.ratio, rel=0.1)


def test_a_crawler_is_set_aside(tmp_path):
    def visit(number, user, clicked):
        shown = [event(number, "impression", user, item, str(number), trigger_id="a0") for item in shelf]
        return shown + [event(number, "click", user, item, str(number)) for item in clicked]

    shelf = ["a1", "b1"]
    rows = [
        row for number in range(80) for row in visit(number, f"u{number % 40}", shelf[: 1 + number // 40])
    ]
    rows += [row for number in range(80, 580) for row in visit(number, "crawler", [])]

    diagnosis = diagnose(with_categories(tmp_path, rows), FeatureSpec(), min_impressions=2)

    assert [(g.users, g.relevant_ctr) for g in [diagnosis.overall, *diagnosis.categories]] == [(40, 1)] * 2
    assert diagnosis.users_set_aside == 1
