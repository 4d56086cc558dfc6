from itertools import permutations

import pytest

from afterclick.evaluation.lists.figures import coverage, hits, reciprocal_ranks, variety, weighted


def test_a_click_is_found_or_not_and_an_order_in_part():
    lists, targets = [list("abcd")] * 3 + [[]], weighted([{"c"}, {"x"}, {"b", "d", "x", "y"}, {"a"}])
    assert hits(lists, targets).tolist() == [1, 0, 0.5, 0]
    assert reciprocal_ranks(lists, targets).tolist() == [1 / 3, 0, 1 / 2, 0]
    assert coverage(lists) == 4


def test_a_list_that_is_full_of_a_long_order_is_a_whole_hit():
    order = [f"i{number}" for number in range(50)]
    assert hits([order[:20]], weighted([order])).tolist() == [1]


def test_with_worth_hit_is_the_share_of_all_the_worth_that_was_listed():
    lists, targets = [list("abcd")] * 2, weighted([{"b"}, {"x"}], {"b": 30, "x": 10})
    assert (hits(lists, targets).mean(), reciprocal_ranks(lists, targets).mean()) == (0.75, 0.375)


def test_variety_is_the_mean_over_pairs_of_lists():
    lists = ["abc", "abd", "aef", "ghi"]
    pairs = [len(set(one) - set(other)) / 3 for one, other in permutations(lists, 2)]
    assert variety(lists) == pytest.approx(sum(pairs) / len(pairs))
    assert (variety(["ab", "ba"]), variety(["ab", "cd"]), variety(["ab"]), variety(["", ""])) == (
        0,
        1,
        None,
        None,
    )
