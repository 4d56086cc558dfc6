import pytest

from afterclick.config.deploy import DeployConfig
from afterclick.config.rules import Rules
from afterclick.deployment.store import open_deployments
from tests.support.studies import record

IN_CONFIG, BY_HAND, EDITED = ({"cart": Rules(pin={item_id: 1})} for item_id in "abc")


@pytest.fixture
def deployments(local_settings):
    return open_deployments(local_settings)


def run(deployments, rules, *, passed=True, **deploy):
    version = record(deployments, "din", passed=passed)
    return deployments.deploy({version: DeployConfig(**deploy)}, rules)[version].reason


def test_a_runs_rules_go_live_only_with_its_model(deployments):
    run(deployments, IN_CONFIG, passed=False)
    run(deployments, IN_CONFIG, strategy="none")
    assert deployments.state().rules == {}

    assert run(deployments, IN_CONFIG).endswith("The config's rules are now live.")
    assert "rules" not in run(deployments, IN_CONFIG) + run(deployments, None)
    assert deployments.state().rules == IN_CONFIG


def test_a_nightly_run_never_undoes_a_persons_rules(deployments):
    run(deployments, IN_CONFIG)
    deployments.set_rules(BY_HAND, "Spring sale.")

    assert "afterclick rules set" in run(deployments, IN_CONFIG)
    deployments.rollback()
    assert deployments.state().rules == BY_HAND
    assert ("Set the rules of cart", "Spring sale.") in [(c.action, c.reason) for c in deployments.changes(9)]

    run(deployments, EDITED)
    assert deployments.state().rules == EDITED
