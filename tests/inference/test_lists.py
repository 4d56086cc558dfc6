"""Rules on a planted catalogue, under a trained model's retrieval and under that of `passthrough`."""

import numpy as np
import pyarrow as pa
import pytest

from afterclick.clock import DAY
from afterclick.config.rules import Rules
from afterclick.data.schema import EVENTS
from afterclick.features.aggregates.ledger import CountedEvents
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.catalogue import Catalogue
from afterclick.features.history.row import History, HistoryEvent
from afterclick.features.item_tables import ADDED_AT
from afterclick.inference.bundle import load_bundle
from afterclick.inference.candidates import Model
from afterclick.inference.lists import ListQuery, make_list
from afterclick.retrieval.retriever import BoundRetriever
from afterclick.retrieval.rules.bound import bind_rules
from afterclick.retrieval.rules.new_items import ENOUGH_ACTIONS, NEW_FOR, new_items
from tests.support.datasets import champion_of

SIZE = 6000  # more than either retrieval reads at once
NEW = range(5900, SIZE)


class Shop:
    """The trained shop's items, then many that nobody has seen. The last hundredth is of a rare brand."""

    def __init__(self, trained_shop, is_trained):
        self.dataset, self.is_trained = trained_shop.dataset, is_trained
        self.ranker = load_bundle(champion_of(trained_shop)).ranker
        self.aggregates, self.now = self.dataset.aggregates(), self.dataset.summary.last + 1
        known = {row["item_id"]: row["category"] for row in self.dataset.catalogue().table.to_pylist()}
        self.columns = {
            "item_id": [f"i{n}" for n in range(SIZE)],
            "category": [known.get(f"i{n}", f"other{n % 7}") for n in range(SIZE)],
            "brand": ["rare" if n >= SIZE * 0.99 else "usual" for n in range(SIZE)],
            "price": [float(n % 100) for n in range(SIZE)],
            "available": [n != 4 for n in range(SIZE)],
        }
        self.model = self.selling()

    def selling(self, **columns):
        catalogue = Catalogue(pa.table(self.columns | columns))
        return Model(
            "v1", self.ranker.spec, catalogue, self.ranker.bind(catalogue) if self.is_trained else None
        )

    def made(self, model=None, history=None, scenario=None, **fields):
        model = model or self.model
        rules = Rules(**{name: fields.pop(name) for name in list(fields) if name in Rules.model_fields})
        bound = bind_rules({"scenario.": Rules(**scenario or {}), "": rules}, model.catalogue)
        query = ListQuery(**{"user_id": "u", "now": self.now, "triggers": ["i7"], "rules": bound} | fields)
        return make_list(query, model, self.aggregates, history or History())

    def list(self, *arguments, **fields):
        """The items' numbers."""
        return [int(item_id[1:]) for item_id in self.made(*arguments, **fields).item_ids]


@pytest.fixture(scope="module", params=[True, False], ids=["trained", "passthrough"])
def shop(request, trained_shop):
    return Shop(trained_shop, request.param)


def names(*numbers):
    return [f"i{n}" for n in numbers]


def test_a_filter_that_passes_only_cold_items_still_fills_the_list(shop):
    listed = shop.list(filter={"brand": "rare"}, k=50)

    assert len(set(listed)) == 50 and min(listed) >= SIZE * 0.99
    assert sorted(shop.list(filter={"brand": "rare", "price": {"max": 41}})) == [5940, 5941]
    assert shop.list(filter={"brand": "none"}) == []


def test_a_request_cannot_lift_its_scenarios_filter(shop):
    assert shop.list(scenario={"filter": {"brand": "rare"}}, filter={"price": 50}) == [5950]


def test_more_exclusions_than_are_ever_retrieved_leave_the_list_full(shop):
    listed = shop.list(exclude=names(*range(3000)), triggers=names(*range(3000, 5900)))

    assert len(listed) == 20 and min(listed) >= 5900


def test_given_candidates_are_filtered_only_when_asked(shop):
    given = names(1, 2, 5950, 99999)

    assert sorted(shop.list(candidates=given)) == [1, 2, 5950, 99999]
    assert shop.list(candidates=given, filter={"brand": "rare"}) == [5950]
    assert sorted(shop.list(candidates=given, filter={"not": {"brand": "usual"}})) == [5950, 99999]


def test_a_boost_multiplies_merit_and_leaves_scores_alone(shop):
    given, boost = names(*range(10, 30)), [{"filter": {"price": {"min": 20}}, "factor": 1.5}]
    plain, boosted = shop.made(candidates=given), shop.made(candidates=given, boost=boost)
    merit = plain.candidates.scores.click if shop.is_trained else 1 / np.arange(1, 21)

    assert (
        boosted.shown == sorted(range(20), key=lambda n: -merit[n] * (1.5 if n >= 10 else 1)) != plain.shown
    )
    assert boosted.candidates.scores.click.tolist() == plain.candidates.scores.click.tolist()


def test_a_boost_reaches_items_that_would_not_have_been_retrieved(shop):
    assert min(shop.list(boost=[{"filter": {"brand": "usual"}, "factor": 0}])) >= SIZE * 0.99


def test_a_pin_takes_its_place_and_the_rest_keep_their_order(shop):
    plain = shop.list()
    listed = shop.list(pin={"i5999": 2, f"i{plain[0]}": 5, "i5998": 21})

    assert listed == [plain[1], 5999, *plain[2:4], plain[0], *plain[4:19]]


def test_a_requests_pin_comes_before_its_scenarios(shop):
    listed = shop.list(scenario={"pin": {"i5001": 1, "i5002": 9}}, pin={"i5002": 1, "i5003": 2})

    assert listed[:3] == [5002, 5003, 5001]


@pytest.mark.parametrize("candidates", [None, names(1, 2, 3, 4, 50, 60)])
def test_no_pin_overrides_a_filter_an_exclusion_or_availability(shop, candidates):
    fields = {"candidates": candidates, "filter": {"not": {"price": 50}}, "exclude": ["i60"]}

    assert shop.list(pin={"i4": 1, "i50": 2, "i60": 3, "i99999": 4}, **fields) == shop.list(**fields)


def test_a_pin_joins_given_candidates_and_ends_a_shorter_list(shop):
    assert shop.list(candidates=names(1), pin={"i5999": 9}) == [1, 5999]


def test_all_purchases_of_the_period_are_left_out(shop):
    plain = shop.list(k=60)
    times = [shop.now - (n + 1) * DAY + 1 for n in range(60)]
    history = History().adding(
        [HistoryEvent("purchase", f"i{n}", t, t) for n, t in zip(plain, times, strict=True)], 0
    )

    def bought(**fields):
        return set(shop.list(history=history, **fields)) & set(plain)

    assert len(listed := shop.list(history=history, exclude_purchased=True)) == 20
    assert not set(listed) & set(plain)
    assert bought(candidates=names(*plain), exclude_purchased="40d") == set(plain[40:])
    assert bought(candidates=names(*plain), scenario={"exclude_purchased": True}, exclude_purchased=False)


def test_untried_items_keep_to_the_share_of_new_ones_unless_boosted_or_needed(trained_shop):
    shop = Shop(trained_shop, is_trained=True)
    known = {int(item_id[1:]) for item_id in shop.dataset.catalogue().table["item_id"].to_pylist()}
    few = {"item_id": names(*range(10, 25), *range(5000, 5030))}
    bids = dict.fromkeys(few["item_id"][15:], 1000.0)  # so that they would lead on merit

    def untried(**fields):
        return sum(n not in known for n in shop.list(filter=few, bids=bids, **{"k": 10} | fields))

    assert [untried(new_item_share=share) for share in (0, 0.2)] == [0, 2]
    assert untried(k=30) == 15
    assert untried(boost=[{"filter": few, "factor": 2}]) == 10


@pytest.mark.parametrize("rate", [0, 0.25])
def test_an_item_just_bought_is_retrieved_as_often_as_it_is_bought_again(trained_shop, monkeypatch, rate):
    shop = Shop(trained_shop, is_trained=True)
    monkeypatch.setattr(BoundRetriever, "repeat_rates", np.full(len(shop.model.catalogue), rate))

    def offered(ago, user_id="u", **fields):
        history = History().adding([HistoryEvent("purchase", "i9", shop.now - ago, shop.now - ago)], 0)
        return "i9" in shop.made(history=history, user_id=user_id, **fields).candidates.item_ids

    assert np.mean([offered(1, f"u{n}") for n in range(100)]) == pytest.approx(rate, rel=0.4)
    assert offered(DAY) and offered(1, exclude_purchased=False)
    assert offered(1, pin={"i9": 1}) and offered(1, candidates=["i9"])


@pytest.mark.parametrize("variants", [3, 250])
def test_a_retrieved_list_has_one_of_each_group_and_none_of_a_triggers(shop, variants):
    model, triggers = shop.selling(group_id=[f"g{n // variants}" for n in range(SIZE)]), names(7, 1000)
    listed = shop.list(model, triggers=triggers, pin={"i2002": 3, "i8": 1})
    groups = {n // variants for n in listed}

    assert len(groups) == len(listed) == 20 and listed[2] == 2002
    assert not groups & {7 // variants, 1000 // variants}
    assert shop.list(model, one_per_group=False) == shop.list()


def test_given_candidates_are_grouped_only_when_asked(shop):
    model, given = (
        shop.selling(group_id=[None if n > 8 else "shirt" for n in range(SIZE)]),
        names(1, 2, 9, 10),
    )
    plain = shop.list(model, candidates=given)

    assert len(plain) == 4
    assert shop.list(model, candidates=given, one_per_group=True) == [
        n for n in plain if n != max(1, 2, key=plain.index)
    ]


@pytest.fixture(scope="module")
def with_new(shop):
    """Only the last of the new items has the trigger's category."""
    categories = [*shop.columns["category"][:-1], shop.columns["category"][7]]
    added_at = [shop.now - DAY if n in NEW else 0 for n in range(SIZE)]
    return shop.selling(category=categories, **{ADDED_AT: added_at})


def new_places(listed):
    return [place for place, n in enumerate(listed, start=1) if n in NEW]


def test_the_most_relevant_new_item_takes_the_last_place(shop, with_new):
    fields = {"k": 4, "filter": {"not": {"item_id": names(*range(120, 5900))}}}
    plain = shop.list(with_new, new_item_share=0, **fields)

    assert shop.list(with_new, new_item_share=0.25, **fields) == [*plain[:3], 5999]
    assert len(new_places(shop.list(with_new))) == 1


def test_the_share_of_new_items_holds_under_a_filter_and_around_pins(shop, with_new):
    listed = shop.list(with_new, new_item_share=0.25, filter={"price": {"max": 49}}, pin={"i1": 20})

    assert new_places(listed) == [3, 7, 11, 15, 19] and listed[19] == 1
    assert max(n % 100 for n in listed) <= 49


def test_a_short_list_has_a_new_item_for_that_share_of_users(shop, with_new):
    def exposed():
        fields = {"k": 5, "filter": {"price": {"max": 49}}}
        return [bool(new_places(shop.list(with_new, user_id=f"u{n}", **fields))) for n in range(60)]

    assert 7 <= sum(first := exposed()) <= 23 and exposed() == first


def test_given_candidates_get_no_new_items(shop, with_new):
    assert sorted(shop.list(with_new, candidates=names(1, 2), new_item_share=0.5)) == [1, 2]


def test_an_item_stops_being_new_with_age_or_counts(shop, with_new):
    clicks = [
        {"timestamp": shop.now, "event": "click", "user_id": f"u{user}", "item_id": f"i{n}"}
        for n in (5998, 5999)
        for user in range(ENOUGH_ACTIONS)
    ]
    empty, until = Aggregates.empty(shop.now - DAY), shop.now + DAY
    events = pa.Table.from_pylist(clicks, EVENTS)
    counted, _ = empty.advanced(events, CountedEvents.empty(), with_new.catalogue, with_new.spec, until)

    assert new_items(empty, with_new.catalogue, until).sum() == len(NEW)
    assert new_items(counted, with_new.catalogue, until).sum() == len(NEW) - 2
    assert new_items(empty, with_new.catalogue, shop.now + NEW_FOR) is None
    assert new_items(empty, shop.model.catalogue, 0) is None


def test_an_id_that_only_events_have_named_is_not_new():
    items = {"item_id": ["bare", "listed"], "available": [None, True], ADDED_AT: [DAY, DAY]}
    catalogue = Catalogue(pa.table(items), only_listed=False)

    assert catalogue.ids(np.flatnonzero(new_items(Aggregates.empty(0), catalogue, DAY))) == ["listed"]
