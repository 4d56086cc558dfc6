from dataclasses import replace

from afterclick.clock import DAY
from afterclick.evaluation.lists.cases import held_out_targets, sample_cases
from afterclick.evaluation.lists.replay import Replay, model_of
from afterclick.features.history.row import History, HistoryEvent
from afterclick.inference.bundle import load_bundle
from afterclick.serving.messages import RankRequest
from afterclick.serving.ranking import Stopwatch, rank
from tests.support.datasets import champion_of
from tests.support.logs import START, build, known_at, random_events


def test_each_case_has_its_users_row_as_it_then_was(tmp_path):
    events = [event | {"scenario": f"of {event['user_id']}"} for event in random_events(0)]
    dataset = build(tmp_path, events, partitions=2, validation_from=START + DAY, test_from=START + DAY)
    cases = sample_cases(held_out_targets(dataset), dataset, dataset.catalogue())
    requests = Replay(dataset, cases).requests

    assert {case.as_new_visitor for case in cases} == {True, False}
    for case in cases:
        own = [] if case.as_new_visitor else [e for e in events if e["user_id"] == case.user_id]
        known = [HistoryEvent(e["event"], e["item_id"], e["timestamp"], known_at(e)) for e in own]
        expected = History().adding([event for event in known if event.known_at < case.time], 0)
        found = requests[case].history
        assert (found.totals, found.item_ids, found.known_at) == (
            expected.totals,
            expected.item_ids,
            expected.known_at,
        )
        assert requests[case].context == {"scenario": f"of {case.user_id}"}


def test_the_lists_are_those_that_the_server_gives(trained_shop):
    dataset, ranker = trained_shop.dataset, load_bundle(champion_of(trained_shop)).ranker
    model = model_of(ranker.bind(dataset.catalogue()), dataset, "v1")
    cases = sample_cases(held_out_targets(dataset), dataset, model.catalogue, 30)
    replay = Replay(dataset, cases)
    for each in (model, replace(model, scorer=None)):  # the second retrieves as a bundle of format 1 does
        for case, items in replay.lists(each, cases).items():
            user_id, now, _, history, context = replay.requests[case]
            request = RankRequest(user_id=user_id, trigger_ids=list(case.triggers) or None, **context)
            served = rank(request, each, replay.aggregates, history, now, Stopwatch())
            assert [item["item_id"] for item in served.items] == items
            assert len(items) == 20
