from collections import Counter
from dataclasses import replace

import pytest

from afterclick.clock import DAY, HOUR, MINUTE
from afterclick.evaluation.lists import cases as module
from afterclick.evaluation.lists.baselines import baseline_lists
from afterclick.evaluation.lists.cases import held_out_targets, sample_cases
from afterclick.features.catalogue import Catalogue
from tests.support.logs import START, build, event

ITEMS = [{"item_id": f"i{n}", "available": n != 9} for n in range(40)]


def shop(folder, events):
    dataset = build(folder, events, catalogue=ITEMS, validation_from=START + DAY, test_from=START + DAY)
    return replace(dataset, summary=replace(dataset.summary, events=Counter(e["event"] for e in events)))


def visit(user, items, at, **more):
    return [event("click", user, f"i{item}", at + step * MINUTE, **more) for step, item in enumerate(items)]


def order(user, items, at):
    return [event("purchase", user, f"i{item}", at) for item in items]


def cases_of(dataset):
    return sample_cases(held_out_targets(dataset), dataset, dataset.catalogue())


@pytest.fixture(scope="module")
def clicks(tmp_path_factory):
    paths = [[1, 2]] * 3 + [[3, 1]] * 2 + [[4, 5]] * 6 + [[1, 9]] * 8
    events = [click for n, path in enumerate(paths) for click in visit(f"old{n}", path, 0)]
    events += [click for n in range(20) for click in visit(f"led{n}", [1, 7], 0, requested_at=START)]
    events += [click for n in range(60) for click in visit(f"new{n}", [1, 6, 9], DAY + n * HOUR)]
    events += visit("busy", range(10, 40), DAY) + order("old0", [20, 21, 22], 0)
    events += order("pair", [1, 2], DAY) + order("buyer", [1, 2, 3, 4], DAY)
    return shop(tmp_path_factory.mktemp("clicks"), events)


def test_cases_are_test_clicks_on_items_on_sale_and_few_are_one_users(clicks):
    cases = cases_of(clicks)
    assert cases == cases_of(clicks) == sorted(cases, key=lambda case: case.time)
    onward = [case for case in cases if case.user_id.startswith("new") and case.triggers]
    assert [(case.triggers, case.targets) for case in onward] == [(("i1",), {"i6"})] * 60
    assert min(case.time for case in cases) >= START + DAY
    assert sum(case.user_id == "busy" for case in cases) == 10


def test_beside_clicks_an_order_is_asked_as_a_new_visitors_cart(clicks):
    (case,) = (case for case in cases_of(clicks) if case.user_id in ("buyer", "pair"))
    assert (len(case.triggers), len(case.targets), case.as_new_visitor) == (2, 2, True)


def test_a_large_catalogue_is_ranked_for_few_intervals(clicks, monkeypatch):
    monkeypatch.setattr(module, "_MOST_ITEMS_RANKED", 1)
    assert 1 < len({clicks.spec.counts_as_of(case.time) for case in cases_of(clicks)}) <= 20


def test_in_a_log_of_orders_each_is_dealt_into_triggers_and_the_rest(tmp_path):
    events = [line for n in range(40) for line in order(f"u{n}", range(8), DAY + n)] + order("one", [3], DAY)
    single, *cases = sorted(cases_of(shop(tmp_path, events)), key=lambda case: case.user_id)
    assert (single.triggers, single.targets, single.as_new_visitor) == ((), {"i3"}, False)
    assert all(sorted([*case.triggers, *case.targets]) == [f"i{n}" for n in range(8)] for case in cases)
    kinds = {(len(case.triggers), case.as_new_visitor) for case in cases}
    assert kinds == {(1, False), (1, True), (4, False), (4, True)}


def test_baselines_count_only_what_came_before_the_test_and_from_no_list_of_ours(clicks):
    lists = baseline_lists(clicks, clicks.catalogue(), [["i1"], ["i5"], [], ["i20", "i21"], ["unknown"]])
    assert [items[0] == "i5" for items in lists["bestsellers"]] == [True, False, True, True, True]
    after_one, after_five, no_trigger, cart, unknown = lists["co_counts"]
    assert after_one[:3] == ["i2", "i3", "i5"]
    assert (after_five[0], cart[0]) == ("i4", "i22")
    assert no_trigger == unknown == lists["bestsellers"][2]
    assert all(len(set(items) - {"i9"}) == 20 for each in lists.values() for items in each)


def test_baselines_are_grouped_as_a_models_lists_are(clicks):
    items = clicks.catalogue().table
    groups = [f"g{int(item_id[1:]) // 2}" for item_id in items["item_id"].to_pylist()]

    lists = baseline_lists(clicks, Catalogue(items.append_column("group_id", [groups])), [["i2"]])

    for (listed,) in lists.values():
        assert sorted(int(item_id[1:]) // 2 for item_id in listed) == [0, *range(2, 20)]
