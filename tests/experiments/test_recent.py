from types import SimpleNamespace

import pytest

from afterclick.experiments.recent import RecentReports, reuse_seconds
from afterclick.experiments.report import build_report
from tests.support.server import eventually
from tests.support.studies import users_in, with_experiment


def test_a_kept_report_is_dropped_when_the_deployment_changes(local_settings):
    deployments = with_experiment(local_settings).deployments
    reports = RecentReports(deployments)
    assert reports.get("e").running
    deployments.stop_experiment("e")
    assert not reports.get("e").running


def test_a_report_is_renewed_in_the_background_and_never_shown_when_old(local_settings, monkeypatch):
    shop, clock = with_experiment(local_settings), SimpleNamespace(now=0)

    def a_second_each(*arguments):
        clock.now += 1
        return build_report(*arguments)

    def enrolled(at):
        clock.now = max(clock.now, at)
        return sum(arm.users for arm in reports.get("e").arms.values())

    def enrol(user_id):
        shop.visit(user_id)
        shop.flush()

    monkeypatch.setattr("afterclick.experiments.recent.time", SimpleNamespace(monotonic=lambda: clock.now))
    monkeypatch.setattr("afterclick.experiments.report.build_report", a_second_each)
    reports, members = RecentReports(shop.deployments), users_in(shop, "control")
    assert enrolled(at=0) == 0
    enrol(next(members))
    assert (enrolled(at=19), clock.now, enrolled(at=21)) == (0, 19, 0)
    eventually(lambda: enrolled(at=21) == 1)
    enrol(next(members))
    assert enrolled(at=100) == 2


@pytest.mark.parametrize(("took", "reused"), [(5, 100), (120, 600), (1000, 2000)])
def test_a_stalled_database_does_not_freeze_a_report_for_hours(took, reused):
    assert reuse_seconds(took) == reused
