import pytest

from afterclick.clock import SECOND
from afterclick.experiments import guardrail
from afterclick.experiments.guardrail import stop_if_harmful
from afterclick.experiments.report import experiment_report
from tests.support.studies import with_experiment


@pytest.mark.parametrize(
    ("auto_stop", "ctr", "stops"), [(True, 0.05, True), (False, 0.05, False), (True, 0.3, False)]
)
def test_clear_harm_ends_an_experiment_that_asked_for_it(local_settings, auto_stop, ctr, stops):
    shop = with_experiment(local_settings, auto_stop=auto_stop)
    shop.browse(600, {"v1": 0.3, "v2": ctr})
    reason = stop_if_harmful(shop.deployments)
    assert (shop.deployments.state().experiment is None) == stops
    if stops:
        assert "treatment lowers CTR" in reason
        assert shop.deployments.changes(1)[0].reason == reason


@pytest.mark.parametrize(("took", "looks"), [(1, [0, 60, 120, 180]), (5, [0, 100, 200])])
def test_replicas_share_their_looks_and_space_out_slow_ones(database_settings, monkeypatch, took, looks):
    deployments, seen, now = with_experiment(database_settings, auto_stop=True).deployments, [], 0

    def wall():
        return now * SECOND

    def slow_report(*arguments):
        nonlocal now
        seen.append(now)
        stop_if_harmful(deployments, wall)  # another replica, meanwhile
        now += took
        return experiment_report(*arguments)

    monkeypatch.setattr(guardrail, "experiment_report", slow_report)
    for second in range(0, 220, 20):
        now = second
        stop_if_harmful(deployments, wall)
    assert seen == looks
