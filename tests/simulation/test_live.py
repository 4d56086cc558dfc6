import pytest

from afterclick.deployment.state import PASSTHROUGH
from afterclick.deployment.store import open_deployments
from afterclick.experiments.report import experiment_report
from afterclick.simulation.live import send_shoppers
from afterclick.simulation.log import read_shop
from tests.support.server import in_process


@pytest.mark.parametrize(("clock", "recall", "days"), [("replay", False, 2), ("wall", True, 0)])
def test_the_report_holds_exactly_what_the_shoppers_did(trained_shop, trained_home, clock, recall, days):
    shop = read_shop(trained_shop.config_path.parent)
    deployments = open_deployments(trained_home)
    deployments.promote(PASSTHROUGH)
    deployments.start_experiment("trial", [trained_shop.version], 0.5)
    with in_process(trained_home, clock) as client:
        arms = send_shoppers(shop, client, requests=120, days=2, retrieve=recall)

    report = experiment_report(deployments, "trial")
    assert sum(tally.requests for tally in arms.values()) == 120
    assert report.days == pytest.approx(days, abs=0.3)
    for arm in ("control", "treatment"):
        counted = arms[arm].to_json()
        assert counted["clicks"] > 0
        assert report.arms[arm].model_dump(include=set(counted)) == pytest.approx(counted)
