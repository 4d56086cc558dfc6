"""The built features against slow, obvious loops over the log."""

import math
from collections import Counter
from dataclasses import replace

import pytest

from afterclick.clock import HOUR, SECOND
from afterclick.features.history.row import History, HistoryEvent
from afterclick.features.spec import FeatureSpec
from tests.support.logs import (
    CATALOGUE,
    SPEC,
    START,
    assert_same_features,
    build,
    counted,
    event,
    known_at,
    random_events,
    requests_of,
)

CATEGORY = {row["item_id"]: row["category"] for row in CATALOGUE}


@pytest.fixture(scope="module")
def events():
    return random_events(0)


@pytest.fixture(scope="module")
def dataset(events, tmp_path_factory):
    return build(tmp_path_factory.mktemp("features"), events)


def count(request, name):
    return request.features.column(name).tolist()


def clicks_before(events, user, instant):
    own = [
        e for e in events if user and e["user_id"] == user and e["event"] == "click" and known_at(e) < instant
    ]
    return sorted(own, key=lambda e: (e["timestamp"], known_at(e), e["item_id"]))


def trigger_of(events, request_id):
    shown = next(e for e in events if e.get("request_id") == request_id and e["event"] == "impression")
    clicks = clicks_before(events, shown["user_id"], shown["timestamp"])
    recent = clicks and shown["timestamp"] - clicks[-1]["timestamp"] <= 4 * HOUR
    return shown["trigger_id"] or (clicks[-1]["item_id"] if recent else None)


def history_of(events, request):
    clicks = clicks_before(events, request.user_id, int(request.features.time[0]))
    while clicks and clicks[-1]["item_id"] == trigger_of(events, request.request_id):
        clicks.pop()
    return clicks


def test_triggers_and_paired_sequences(events, dataset):
    catalogue, paired_seen = dataset.catalogue(), 0
    for request in requests_of(dataset).values():
        features, clicks = request.features, history_of(events, request)
        assert catalogue.ids(features.trigger) == [trigger_of(events, request.request_id) or ""]
        paired = []
        for before, click in zip([None, *clicks], clicks, strict=False):
            logged = click.get("request_id") and trigger_of(events, click["request_id"])
            recent = before and click["timestamp"] - before["timestamp"] <= 4 * HOUR
            paired.append(logged or (before["item_id"] if recent else ""))
        ages = [1 + int(math.log2(1 + (features.time[0] - click["timestamp"]) / SECOND)) for click in clicks]
        assert catalogue.ids(features.history[0]) == ([""] * 6 + [click["item_id"] for click in clicks])[-6:]
        assert catalogue.ids(features.history_triggers[0]) == ([""] * 6 + paired)[-6:]
        assert features.history_ages[0].tolist() == ([0] * 6 + ages)[-6:]
        paired_seen += any(paired)
    assert paired_seen > 50


def test_relations_link_each_click_to_the_next_four(tmp_path):
    events = random_events(1, late=0, users=12)
    clicked = [e for e in counted(events) if e["event"] == "click"]
    requests, highest = requests_of(build(tmp_path, events)), 0
    for request in requests.values():
        links = Counter()
        for user in {e["user_id"] for e in events}:
            clicks = [
                e["item_id"]
                for e in clicks_before(clicked, user, SPEC.counts_as_of(request.features.time[0]))
            ]
            for place, start in enumerate(clicks):
                for end in clicks[place + 1 : place + 5]:
                    links.update([(start, end), (CATEGORY[start], CATEGORY[end]), (CATEGORY[start], end)])

        def code(start, end, links=links):
            pairs = (start, end), (CATEGORY[start], CATEGORY.get(end)), (CATEGORY[start], end)
            counts = [0 if None in pair else links[pair] for pair in pairs]
            buckets = [min(15, 1 + math.floor(math.log2(n))) if n else 0 for n in counts]
            return buckets[0] * 256 + buckets[1] * 16 + buckets[2]

        history = [click["item_id"] for click in history_of(events, request)]
        trigger = trigger_of(events, request.request_id)
        expected = [([0] * 6 + [code(i, j) for i in history])[-6:] for j in [*request.item_ids, trigger]]
        assert request.features.relations.tolist() == expected[:-1]
        assert request.features.trigger_relations.tolist() == expected[-1:]
        assert count(request, "links") == [
            links[trigger, item] if trigger else 0 for item in request.item_ids
        ]
        highest = max(highest, request.features.relations.max())
    assert highest > 3 * 256


def test_a_click_without_a_request_counts_in_no_click_rate(tmp_path):
    shown = [event("impression", "a", item, 0, request_id="first") for item in ("i0", "i1", "i2")]
    clicks = [event("click", "a", "i0", 1, request_id="first"), event("click", "b", "i1", 1)]
    later = [event("impression", "c", item, HOUR, request_id="later") for item in ("i0", "i1", "i2")]
    request = requests_of(build(tmp_path, shown + clicks + later))["later"]
    answered, stray, ignored = count(request, "click_rate_ever")
    assert answered > stray == ignored
    assert count(request, "click_share_ever") == pytest.approx([1 / 3, 1 / 3, 0])


def test_sampled_impressions_reach_no_feature(tmp_path):
    made_up = [event("impression", "a", "i0", at, request_id=f"r{at}", sampled=True) for at in (0, HOUR)]
    request = requests_of(build(tmp_path, [*made_up, event("click", "a", "i1", 1, request_id="r0")]))[
        f"r{HOUR}"
    ]
    assert count(request, "impressions") == count(request, "times_shown") == [0]


@pytest.mark.parametrize("seed", [2, 3])
def test_changing_later_events_changes_no_earlier_feature(events, dataset, tmp_path, seed):
    cut = sorted(e["timestamp"] for e in events if e["event"] == "impression")[150 + 40 * seed]
    # Requests at the very instant of the cut stay, with other labels, and events of that instant change.
    kept = [e for e in events if known_at(e) < cut or (e["event"] == "impression" and e["timestamp"] <= cut)]
    kept = [e | {"clicked": e["event"] == "impression"} if e["timestamp"] == cut else e for e in kept]
    other = [e for e in random_events(seed) if e["event"] != "impression"]
    future = [e | {"timestamp": max(e["timestamp"], cut), "request_id": None} for e in other]
    changed, original = requests_of(build(tmp_path, kept + future)), requests_of(dataset)
    assert len(changed) > 50
    for request_id, request in changed.items():
        assert_same_features(request.features, original[request_id].features)


def test_partitions_and_row_order_change_nothing(events, dataset, tmp_path):
    split, whole = requests_of(build(tmp_path, events[::-1], partitions=3)), requests_of(dataset)
    assert split.keys() == whole.keys()
    for request_id, request in split.items():
        assert_same_features(request.features, whole[request_id].features)


def test_files_that_go_on_after_the_servers_last_event_are_counted(events, dataset, tmp_path):
    stale, whole = requests_of(build(tmp_path, events, received_before=START + HOUR)), requests_of(dataset)
    for request_id, request in stale.items():
        assert_same_features(request.features, whole[request_id].features)


def test_pieces_of_any_size_give_the_same_features(events, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("afterclick.features.offline.batch._CANDIDATES_PER_PIECE", 7)
    for pieced, whole in zip(build(tmp_path, events).all_shards, dataset.all_shards, strict=True):
        assert_same_features(pieced.features(), whole.features())


def test_a_live_event_without_one_of_our_requests_has_no_trigger_as_on_the_server(tmp_path):
    events = [event("click", "u", "i0", 0), event("impression", "u", "i1", 9, request_id="theirs")]
    dataset = build(tmp_path, [e | {"received_at": e["timestamp"]} for e in events])
    assert not len(dataset.aggregates().views.trigger_stats.targets)
    assert dataset.catalogue().ids(requests_of(dataset)["theirs"].features.trigger) == ["i0"]


def test_with_cart_triggers_training_and_serving_take_the_later_of_a_click_and_a_cart(tmp_path):
    spec, (a, b, c) = replace(SPEC, cart_triggers=True), list(CATEGORY)[:3]
    actions = [event("click", "u", a, 0), event("cart", "u", b, HOUR), event("click", "u", c, 2 * HOUR)]
    asked = {f"r{n}": n * HOUR + SECOND for n in range(3)}
    shown = [event("impression", "u", a, at, request_id=name) for name, at in asked.items()]
    history = History().adding(
        [HistoryEvent(e["event"], e["item_id"], *[e["timestamp"]] * 2) for e in actions], 0
    )

    dataset = build(tmp_path, actions + shown, spec=spec)

    built = [dataset.catalogue().ids(requests_of(dataset)[name].features.trigger)[0] for name in asked]
    assert built == [history.trigger_at(START + at, spec) for at in asked.values()] == [a, b, c]
    assert history.trigger_at(START + asked["r1"], SPEC) == a
    assert (
        FeatureSpec.of_aggregates_key(spec.aggregates_key).aggregates_key
        == spec.aggregates_key
        != SPEC.aggregates_key
    )
