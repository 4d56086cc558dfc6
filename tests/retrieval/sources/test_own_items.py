from tests.support.retrieval import Retrieval


def retrieve(*triggers, **past):
    return Retrieval.of("own_items").retrieve(*triggers, **past)


def test_clicks_carts_and_purchases_come_back_but_not_impressions():
    past = {
        "click": ["tent0"],
        "cart": ["tent1"],
        "purchase": ["tent2", "withdrawn"],
        "impression": ["tent3"],
    }
    assert sorted(retrieve(**past)) == ["tent0", "tent1", "tent2"]
    assert retrieve("tent0") == []


def test_frequent_items_come_first_and_then_recent_ones():
    assert retrieve(purchase=["tent0", "tent0", "tent1", "tent2"]) == ["tent0", "tent2", "tent1"]


def test_it_does_not_matter_whether_the_click_on_the_trigger_has_arrived():
    assert retrieve("lamp0", click=["tent0", "tent1", "lamp0"]) == retrieve("lamp0", click=["tent0", "tent1"])
