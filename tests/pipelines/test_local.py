import os
import shutil
import signal
import subprocess

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

from afterclick.components.run import Run
from afterclick.deployment.store import open_deployments
from tests.support.commands import running_pipeline
from tests.support.server import eventually, survivors
from tests.support.trained import QUICK

STEPS = ["validate", "features", "train", "evaluate", "gate", "materialize", "deploy"]


@pytest.mark.ray
def test_a_run_goes_from_files_to_a_champion(trained_shop, local_settings, tmp_path):
    # kfp.local rewrites "python3" in what it passes to a step, and runs it through a shell.
    shop = shutil.copytree(trained_shop.config_path.parent, tmp_path / "my python3 shop")
    with running_pipeline(shop / "afterclick.yaml", local_settings, QUICK) as pipeline:
        result = pipeline.result()

    assert (result["version"], result["promoted"], result["status"]) == ("v1", True, "live")
    assert open_deployments(local_settings).state().champion == "v1"
    assert list(result["seconds"]) == STEPS
    assert [line.split()[1] for line in pipeline.messages.splitlines()] == STEPS

    events = pq.read_table(shop / "events.parquet").to_pandas()
    clicks = events[events.event == "click"]
    clicked = set(zip(clicks.request_id, clicks.item_id, strict=True))
    scored = pq.read_table(result["predictions"]).to_pandas()
    labels = [pair in clicked for pair in zip(scored.request_id, scored.item_id, strict=True)]
    assert result["test"]["auc"] == pytest.approx(roc_auc_score(labels, scored.score), abs=1e-6)
    for lists in (result["lists"], *map(result["lists"]["baselines"].get, ("bestsellers", "co_counts"))):
        assert 0 < lists["mrr"] < lists["hit"] < 1 < lists["coverage"]
    assert "v1" in Run.newest_first(local_settings)[0].challengers[0].report.read_bytes().decode()


def test_bad_data_stops_the_run_and_changes_nothing(trained_shop, trained_home, tmp_path):
    events = pq.read_table(trained_shop.config_path.with_name("events.parquet")).drop_columns("timestamp")
    pq.write_table(
        events.append_column("timestamp", pa.repeat("soon", len(events))), tmp_path / "bad.parquet"
    )
    before = open_deployments(trained_home).state()

    with running_pipeline(
        trained_shop.config_path, trained_home, [f"data.events={tmp_path}/bad.parquet"]
    ) as run:
        output, errors = run.communicate()

    assert (run.returncode, output) == (2, "")
    assert all(text in errors for text in ("bad.parquet", "timestamp", "soon"))
    assert "Traceback" not in errors
    assert open_deployments(trained_home).state() == before


@pytest.mark.system
@pytest.mark.parametrize("blow", ["Ctrl-C", "SIGTERM", "kill -9 of the step"])
def test_a_run_stopped_in_training_leaves_no_process_and_no_change(trained_shop, trained_home, blow):
    before = open_deployments(trained_home).state()
    with running_pipeline(
        trained_shop.config_path, trained_home, ["train.patience=99", "train.epochs=99"]
    ) as run:
        step = run.wait_for_step("train")
        run.wait_for_process("ray::")
        family = run.family()
        if blow == "Ctrl-C":
            os.killpg(run.pid, signal.SIGINT)
        elif blow == "SIGTERM":
            run.terminate()
        else:
            step.kill()
        _, errors = run.communicate()

    assert run.returncode == {"Ctrl-C": 130, "SIGTERM": 143}.get(blow, 1)
    assert ("The train step failed" in errors) == (run.returncode == 1)
    assert "Traceback" not in errors
    eventually(lambda: not survivors(family), seconds=10)
    after = open_deployments(trained_home).state()
    # It has only noted the recipe that it set out to train.
    assert after.model_copy(update={"recipes": before.recipes, "revision": before.revision}) == before
    assert not Run.newest_first(trained_home)[0].challengers[0].dataset.exists()


@pytest.mark.system
def test_two_runs_at_once_leave_one_champion_that_the_gate_judged(trained_shop, local_settings):
    with (
        running_pipeline(trained_shop.config_path, local_settings, QUICK) as first,
        running_pipeline(trained_shop.config_path, local_settings, [*QUICK, "train.seed=1"]) as second,
    ):
        results = [first.result(), second.result()]

    state = open_deployments(local_settings).state()
    assert {result["version"] for result in results} == set(state.versions) == {"v1", "v2"}
    assert {result["version"] for result in results if result["promoted"]} == {
        state.champion,
        *state.former_champions,
    }
    assert state.versions[state.champion].compared_with == next(iter(state.former_champions), None)


@pytest.fixture
def small_disk(tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(
        ["mount", "-t", "tmpfs", "-o", "size=64m", "tmpfs", disk], capture_output=True
    ).returncode:
        pytest.skip("needs the right to mount a file system")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@pytest.mark.system
@pytest.mark.parametrize("room", [0, 700_000])
def test_a_full_disk_is_named_and_changes_nothing(trained_shop, small_disk, room):
    settings = trained_shop.copy_home(small_disk)
    before = open_deployments(settings).state()
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - room))

    with running_pipeline(trained_shop.config_path, settings, QUICK) as run:
        _, errors = run.communicate()

    assert run.returncode == 1
    assert "space" in errors or "disk" in errors
    assert "Traceback" not in errors
    (small_disk / "filler").unlink()
    assert open_deployments(settings).state() == before
