import signal
import subprocess
import sys

import pytest

from afterclick.components import steps
from afterclick.config.load import load_config
from afterclick.deployment.store import open_deployments
from afterclick.errors import AfterclickError
from afterclick.inference.bundle import bundle_location, load_bundle
from afterclick.progress import silent
from tests.support.server import in_process, rank
from tests.support.trained import QUICK, run_steps, run_until_gate, write_small_shop

# Does one step of a run, and is killed just after it has written its Nth file.
DIES_AFTER_WRITES = """
import itertools, os, pathlib, signal, sys
from afterclick.components import steps
from afterclick.components.run import Run
from afterclick.progress import silent
from afterclick.settings import Settings

home, name, step, last = sys.argv[1:]
rename, writes = pathlib.Path.replace, itertools.count(1)

def rename_then_die(source, target):
    rename(source, target)
    if next(writes) == int(last):
        os.kill(os.getpid(), signal.SIGKILL)

pathlib.Path.replace = rename_then_die
run = Run(Settings.from_environment(home), name)
steps.gate(run) if step == "gate" else getattr(steps, step)(run, silent)
"""


def ranking(settings):
    with in_process(settings) as client:
        return rank(client, user_id="u1", trigger_id="i1", candidates=["i2", "i3", "i4"])


def scores(reply):
    return {item["item_id"]: item["score"] for item in reply["items"]}


def test_a_refused_run_is_recorded_and_its_features_never_go_online(trained_home, tmp_path):
    before = ranking(trained_home)
    other_log = write_small_shop(tmp_path / "shop", requests=1500)
    config = load_config(other_log, [*QUICK, "gate.enabled=true", "gate.min_auc=0.99", "features.refresh=1h"])

    run = run_steps(config, trained_home)

    state = open_deployments(trained_home).state()
    assert run.read("outcome")["status"] == "refused"
    assert (state.champion, state.versions["v2"].passed) == ("v1", False)
    assert scores(ranking(trained_home)) == pytest.approx(scores(before), abs=1e-3)
    assert not steps.gate(run)  # Kubeflow may retry a step whose pod died after its work was done


def test_repeating_a_step_makes_no_second_version(trained_shop, trained_home):
    run = run_until_gate(trained_shop.config, trained_home)
    assert steps.gate(run) and steps.gate(run)
    for _ in range(2):
        steps.materialize(run, silent)
    assert [steps.deploy(run, wait_seconds=0, needs_server=False) for _ in range(2)] == ["live", "live"]

    state = open_deployments(trained_home).state()
    assert (list(state.versions), state.champion, state.former_champions) == (["v1", "v2"], "v2", ["v1"])
    assert load_bundle(bundle_location(trained_home, "v2")).info.metrics["test"]["auc"] > 0


@pytest.mark.system
def test_a_kill_in_any_step_leaves_the_champion_serving_and_the_step_can_be_done_again(
    trained_shop, trained_home, tmp_path
):
    config = load_config(write_small_shop(tmp_path / "shop", requests=2500), QUICK)
    run = run_until_gate(config, trained_home)
    kills = [("features", 3), ("evaluate", 1), ("gate", 3), ("materialize", 1), ("materialize", 2)]
    for step, writes in kills:
        arguments = [trained_home.home, run.name, step, str(writes)]
        assert subprocess.call([sys.executable, "-c", DIES_AFTER_WRITES, *arguments]) == -signal.SIGKILL
        assert ranking(trained_home)["model"] == "v1"
        if step != "materialize":
            steps.gate(run) if step == "gate" else getattr(steps, step)(run, silent)

    assert run_steps(config, trained_home).read("outcome")["status"] == "live"
    assert ranking(trained_home)["model"] == "v3"


class TestWaitingForTheServer:
    @pytest.fixture
    def deployments(self, trained_home):
        return open_deployments(trained_home)

    def test_a_laptop_needs_no_server_but_a_cluster_does(self, deployments):
        steps.wait_until_served(deployments, "v1", 0, needs_server=False)
        with pytest.raises(AfterclickError, match="No server is running"):
            steps.wait_until_served(deployments, "v1", 0, needs_server=True)

    def test_every_replica_must_have_loaded_the_version(self, deployments):
        deployments.report_replica("a", 1, ["v1"], {})
        deployments.report_replica("b", 1, [], {"v1": "Out of memory."})
        with pytest.raises(AfterclickError, match=r"b: Out of memory\.$"):
            steps.wait_until_served(deployments, "v1", 0, needs_server=True)
        deployments.report_replica("b", 1, ["v1"], {})
        steps.wait_until_served(deployments, "v1", 0, needs_server=True)

    def test_nobody_waits_for_a_version_that_was_replaced_meanwhile(self, deployments):
        deployments.report_replica("a", 1, [], {})
        deployments.promote("passthrough")
        steps.wait_until_served(deployments, "v1", 0, needs_server=True)
