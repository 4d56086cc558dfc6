import pyarrow as pa
import pytest

from afterclick.evaluation.lists.evidence import why_inconclusive


def reason(*, organic=1000, first=0, ours=0, theirs=0, sampled=False, replayed_hit=None):
    click = {"trigger_id": "a", "is_order": False, "is_shown": False, "is_served": False}
    rows = [click] * organic + [click | {"trigger_id": None}] * first + [click | {"is_shown": True}] * theirs
    rows += [click | {"is_shown": True, "is_served": True}] * ours
    cases = organic + first + theirs
    return why_inconclusive(pa.Table.from_pylist(rows), cases, sampled=sampled, replayed_hit=replayed_hit)


@pytest.mark.parametrize(
    "shop", [{"sampled": True}, {"sampled": True, "ours": 5}, {"ours": 300, "replayed_hit": 0.9}]
)
def test_lists_are_judged_on_plain_clicks_and_beside_our_own_retrieved_lists(shop):
    assert reason(**shop) is None


@pytest.mark.parametrize(
    ("shop", "words"),
    [
        ({"organic": 150, "sampled": True}, "too few"),
        ({"organic": 0, "theirs": 1000}, "most test clicks"),
        ({"organic": 100, "first": 5000, "ours": 1000, "replayed_hit": 0.9}, "most test clicks"),
        ({"theirs": 300}, "its own candidates"),
        ({"theirs": 300, "ours": 100, "replayed_hit": 0.9}, "its own candidates"),
        ({"ours": 300, "replayed_hit": 0.2}, "its own candidates"),
        ({"ours": 300, "sampled": True}, "its own candidates"),
    ],
)
def test_otherwise_they_only_inform(shop, words):
    assert words in reason(**shop)
