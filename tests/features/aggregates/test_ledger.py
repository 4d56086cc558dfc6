"""Each user's say in the aggregates, against a literal reading of the rule."""

import numpy as np
import pytest

from afterclick.clock import DAY, HOUR, MINUTE
from afterclick.features.aggregates import ledger
from afterclick.features.aggregates.ledger import CountedEvents
from afterclick.features.keys import ANY, key_of
from tests.support.logs import SPEC, build, counted, event, random_events
from tests.support.online import latest_totals


def item_totals(dataset, item):
    """Impressions, attributed_clicks, clicks and conversions."""
    key = key_of(item) if item else ANY
    return next((row[1:] for row in latest_totals(dataset.aggregates())["item_stats"] if row[0] == key), None)


def visits(user, item, times):
    """In each, the item is shown, clicked, clicked again from elsewhere, put in the cart and bought."""
    return [
        event(kind, user, item, at + step, request_id=f"{user}{at}" if step < 2 else None, trigger_id="i1")
        for at in times
        for step, kind in enumerate(["impression", "click", "click", "cart", "purchase"])
    ]


@pytest.mark.parametrize("seed", [0, 1])
def test_the_ledger_holds_the_events_within_the_limits(tmp_path, monkeypatch, seed):
    monkeypatch.setattr(ledger, "MOST_PER_DAY", (9, 4, 2, 1, *ledger.MOST_PER_DAY[4:]))
    events = random_events(seed, requests=200)
    events += [event("click", "u0", f"i{n}", n * HOUR, request_id="r0") for n in range(12)]
    held = CountedEvents.joined(list(build(tmp_path, events, partitions=2).ledger()))
    expected = [
        (key_of(e["user_id"]), e["counted_at"], key_of(e["item_id"]), e["is_attributed"])
        for e in counted(events)
        if e["user_id"]
    ]
    assert sorted(zip(held.user, held.counted_at, held.item, held.is_attributed, strict=True)) == sorted(
        expected
    )
    assert 50 < len(expected) < len(events) * 0.7


def test_weeks_of_clicking_one_item_count_as_much_as_the_first_hour(tmp_path):
    events = random_events(0)
    first_hour = build(tmp_path / "hour", events + visits("bot", "i0", range(0, HOUR, 10 * MINUTE)))
    times = [*range(0, HOUR, 10 * MINUTE), *range(HOUR, 30 * DAY, HOUR)]
    weeks = build(tmp_path / "weeks", events + visits("bot", "i0", times))
    assert latest_totals(weeks.aggregates()) == latest_totals(first_hour.aggregates())


def test_a_crawler_counts_only_so_much_in_a_day(tmp_path):
    times = [day * DAY + n * 10 for day in (0, 1) for n in range(700)]
    events = [e for at in times for e in visits("crawler", f"item{at}", [at])]
    impressions, attributed_clicks, clicks, conversions = item_totals(build(tmp_path, events), None)
    assert (impressions, clicks, conversions) == (1000, 100, 400) and 0 < attributed_clicks <= clicks


def test_anonymous_visitors_are_many_people(tmp_path):
    assert item_totals(build(tmp_path, visits(None, "i0", range(0, 7000, 10))), "i0") == [
        700,
        700,
        1400,
        1400,
    ]


def test_a_click_counts_from_when_its_impression_is_known_and_never_without_one(tmp_path):
    events = [event("click", "u", item, 0, request_id="r") for item in ("i0", "i1")]
    dataset = build(tmp_path, [*events, event("impression", "u", "i0", HOUR, request_id="r")])
    assert (item_totals(dataset, "i0"), item_totals(dataset, "i1")) == ([1, 1, 1, 0], None)
    assert set(dataset.aggregate_history().views.item_stats.times) == {
        events[0]["timestamp"] + HOUR + SPEC.refresh
    }
    [rows] = dataset.histories()
    assert [click.item_id for click in rows["u"].events("click")] == ["i0", "i1"]


def test_taking_a_user_out_leaves_the_counts_of_the_others_at_every_instant(tmp_path):
    events = random_events(2)
    whole = build(tmp_path / "whole", events)
    others = build(tmp_path / "others", [e for e in events if e["user_id"] != "u1"]).aggregate_history()
    own = CountedEvents.joined(list(whole.ledger())).of_users(np.array([key_of("u1")]))

    left = whole.aggregate_history().without(own, whole.catalogue(), SPEC)

    for name, table in left.tables.items():
        counting = table.totals.any(axis=1)  # a first entry stays, though it may now be empty
        assert table.targets.tolist() == others.tables[name].targets.tolist()
        assert table.times[counting].tolist() == others.tables[name].times.tolist()
        assert table.totals[counting].tolist() == others.tables[name].totals.tolist()


def test_taking_out_more_than_was_counted_leaves_no_total_negative_or_falling(tmp_path):
    small, large = (build(tmp_path / str(n), random_events(n, requests=n)) for n in (40, 200))
    left = small.aggregate_history().without(
        CountedEvents.joined(list(large.ledger())), small.catalogue(), SPEC
    )
    assert len(left.views.item_stats.times)
    for table in left.views:
        for totals in np.split(table.totals, table.target_starts[1:-1]):
            assert (np.diff(totals, axis=0, prepend=0) >= 0).all()
