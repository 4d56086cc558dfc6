import json
from pathlib import Path

import pytest

from afterclick.config.deploy import DeployConfig
from afterclick.deployment.store import open_deployments
from afterclick.experiments.assignment import assign
from afterclick.inference.bundle import bundle_location
from afterclick.serving import loaded_models
from tests.support.server import (
    Traffic,
    copy_version,
    eventually,
    in_process,
    rank,
    wait_until_followed,
)

USERS = [f"u{number}" for number in range(40)]


def bundle_file(settings, version, name="weights.safetensors") -> Path:
    return Path(bundle_location(settings, version).url) / name


def truncate(settings, version):
    bundle_file(settings, version).write_bytes(bundle_file(settings, version).read_bytes()[:100])


def alter(settings, version):
    bundle_file(settings, version).write_bytes(bundle_file(settings, version).read_bytes()[:-4] + b"\x01" * 4)


def make_newer(settings, version):
    manifest = bundle_file(settings, version, "manifest.json")
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format": 99}))


def test_promotion_and_rollback_lose_no_request(trained_home):
    deployments = open_deployments(trained_home)
    with in_process(trained_home) as client, Traffic(client).flowing() as traffic:
        deployments.promote(copy_version(trained_home, "other"))
        eventually(lambda: rank(client)["model"] == "v2")
        traffic.wait_for_more(5)
        deployments.rollback()
        eventually(lambda: rank(client)["model"] == "v1")

    assert {status for status, _ in traffic.ranks + traffic.clicks} == {200}
    assert deployments.replicas() == []


@pytest.mark.parametrize("damage", [truncate, alter, make_newer])
def test_a_bad_bundle_is_refused_by_name_and_the_old_model_keeps_serving(trained_home, damage):
    deployments, version = open_deployments(trained_home), copy_version(trained_home)
    damage(trained_home, version)

    with in_process(trained_home) as client:
        deployments.deploy({version: DeployConfig()})
        wait_until_followed(deployments)

        assert "Bundle v2 cannot be used" in deployments.replicas()[0].errors["v2"]
        assert rank(client)["model"] == "v1"
    with in_process(trained_home) as restarted:
        assert rank(restarted)["model"] == "v1"


def test_a_repaired_bundle_loads_without_a_restart(trained_home, monkeypatch):
    monkeypatch.setattr(loaded_models, "RETRY_SECONDS", 0)
    weights = bundle_file(trained_home, "v1").read_bytes()
    truncate(trained_home, "v1")

    with in_process(trained_home) as client:
        assert "Bundle v1" in client.get("/readyz").json()["detail"]
        bundle_file(trained_home, "v1").write_bytes(weights)
        eventually(lambda: client.get("/readyz").is_success)

        assert rank(client)["model"] == "v1"


def test_users_get_the_model_of_their_arm(trained_home):
    deployments = open_deployments(trained_home)
    deployments.start_holdout("h", 0.2, version="passthrough")
    deployments.start_experiment("e", [copy_version(trained_home, "other")], 0.3)
    expected = [assign(deployments.state(), user_id) for user_id in USERS]

    with in_process(trained_home) as client:
        replies = [rank(client, user_id=user_id, candidates=None) for user_id in USERS]

    assert [(reply["model"], reply["arm"]) for reply in replies] == [(a.version, a.arm) for a in expected]
    assert {reply["arm"] for reply in replies} == {"champion", "control", "treatment", "holdout"}
    assert all(len(reply["items"]) == 20 for reply in replies)


def test_a_treatment_that_does_not_load_gets_no_credit_for_the_champions_work(trained_home):
    version = copy_version(trained_home, "other")
    truncate(trained_home, version)
    open_deployments(trained_home).start_experiment("e", [version], 0.5)

    with in_process(trained_home) as client:
        replies = [rank(client, user_id=user_id) for user_id in USERS]

    assert {(reply["model"], reply["arm"]) for reply in replies} == {("v1", "control"), ("v1", "champion")}
