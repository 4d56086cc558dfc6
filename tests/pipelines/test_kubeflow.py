import json
import os
import shutil
import subprocess
from dataclasses import replace

import pytest
import yaml
from typer.testing import CliRunner

from afterclick.cli.main import app
from afterclick.config.load import load_config
from afterclick.config.root import Config
from afterclick.errors import AfterclickError, InputError
from afterclick.pipelines import kubeflow
from afterclick.pipelines.cluster import Cluster, compile_pipeline
from afterclick.serving.launch import free_port
from afterclick.storage import Location
from tests.support.commands import AFTERCLICK
from tests.support.kubeflow import kubeflow_server

CLUSTER = Cluster(image="registry.example.com/afterclick:cpu", ray_address="http://ray:8265")
STEPS = {"validate", "features", "train", "evaluate", "gate", "materialize", "deploy"}


@pytest.fixture
def config_file(tmp_path):
    path = tmp_path / "afterclick.yaml"
    path.write_text("data: {events: 's3://shop/python3/events.parquet'}\ntrain: {epochs: 5, workers: 4}")
    return path


@pytest.fixture
def compiled(config_file, local_settings, tmp_path):
    compile_pipeline(load_config(config_file), local_settings, CLUSTER, tmp_path / "pipeline.yaml")
    return list(yaml.safe_load_all((tmp_path / "pipeline.yaml").read_text()))


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr(kubeflow, "_SECONDS_BETWEEN_POLLS", 0)
    with kubeflow_server() as server:
        yield server


def tasks_of(pipeline):
    dags = [part["dag"] for part in (pipeline["root"], *pipeline["components"].values()) if "dag" in part]
    return {name: task for dag in dags for name, task in dag["tasks"].items()}


def config_in(pipeline):
    return Config.model_validate_json(
        pipeline["root"]["inputDefinitions"]["parameters"]["config"]["defaultValue"]
    )


def submit(config_file, server, *options):
    arguments = ["submit", str(config_file), "--host", server.url, "--json", *options]
    return json.loads(CliRunner().invoke(app, arguments, catch_exceptions=False).stdout)


def test_only_a_model_that_passes_the_gate_is_materialized_and_then_deployed(compiled):
    tasks = tasks_of(compiled[0])
    (condition,) = set(tasks) - STEPS
    assert "gate-Output'] == true" in tasks[condition]["triggerPolicy"]["condition"]
    assert set(compiled[0]["root"]["dag"]["tasks"]) == STEPS - {"materialize", "deploy"} | {condition}
    assert tasks["deploy"]["dependentTasks"] == ["materialize"]


def test_parameters_are_typed_and_default_to_the_config(compiled, config_file):
    parameters = compiled[0]["root"]["inputDefinitions"]["parameters"]
    typed = {
        name: (p["parameterType"], p["defaultValue"]) for name, p in parameters.items() if name != "config"
    }
    assert typed == {
        "epochs": ("NUMBER_INTEGER", 5),
        "workers": ("NUMBER_INTEGER", 4),
        "enforce_gate": ("BOOLEAN", True),
        "strategy": ("STRING", "experiment"),
        "retrain": ("BOOLEAN", False),
        "wait_seconds": ("NUMBER_INTEGER", 300),
    }
    assert config_in(compiled[0]) == load_config(config_file)


@pytest.mark.parametrize("step", sorted(STEPS))
def test_each_step_is_equipped_for_a_cluster(compiled, step):
    pipeline, platform = compiled
    task = tasks_of(pipeline)[step]
    assert not task["cachingOptions"].get("enableCache")
    assert task["retryPolicy"]["maxRetryCount"] == 2

    container = pipeline["deploymentSpec"]["executors"][f"exec-{step}"]["container"]
    assert container["image"] == CLUSTER.image
    assert {"resourceCpuRequest", "resourceMemoryLimit"} <= set(container["resources"])
    assert "pip install" not in " ".join(container["command"])
    on_ray = {"name": "RAY_ADDRESS", "value": CLUSTER.ray_address} in container.get("env", [])
    assert on_ray == (step in {"features", "train", "evaluate"})

    pod = platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"][f"exec-{step}"]
    variables = {key["envVar"] for secret in pod["secretAsEnv"] for key in secret["keyToEnv"]}
    assert {"AFTERCLICK_DATABASE_URL", "AFTERCLICK_STORAGE_URL", "AWS_SECRET_ACCESS_KEY"} <= variables
    assert ("RAY_AUTH_TOKEN" in variables) == on_ray
    assert pod["securityContext"]["runAsNonRoot"]
    assert "pvcMount" not in pod


def test_no_secret_reaches_the_compiled_file(config_file, tmp_path):
    secrets = {
        "AFTERCLICK_DATABASE_URL": "postgresql://shop:hunter2@127.0.0.1/shop",
        "AFTERCLICK_REDIS_URL": "redis://:hunter2@127.0.0.1",
        **dict.fromkeys(("AFTERCLICK_TOKEN", "AWS_SECRET_ACCESS_KEY", "RAY_AUTH_TOKEN"), "hunter2"),
    }
    command = [AFTERCLICK, "compile", config_file, "-o", "pipeline.yaml", "--json"]
    output = subprocess.check_output(command, env=os.environ | secrets, cwd=tmp_path)
    assert json.loads(output) == {"pipeline": str(tmp_path / "pipeline.yaml"), "local_paths": []}
    assert "hunter2" not in (tmp_path / "pipeline.yaml").read_text()


@pytest.mark.parametrize(
    "events",
    [
        "https://me:hunter2@logs.example.com/events.csv",
        "https://logs.example.com/events.csv?X-Amz-Signature=hunter2",
        "{sql: \"FROM postgres_scan('host=db password=hunter2', 'public', 'events')\"}",
    ],
)
def test_a_config_with_a_credential_is_refused(config_file, local_settings, tmp_path, events):
    config = load_config(config_file, [f"data.events={events}"])
    with pytest.raises(InputError, match="credential") as refusal:
        compile_pipeline(config, local_settings, CLUSTER, tmp_path / "pipeline.yaml")
    assert "hunter2" not in str(refusal.value)
    assert not (tmp_path / "pipeline.yaml").exists()


def test_local_files_are_uploaded(trained_shop, local_settings, s3_url, tmp_path):
    settings = replace(local_settings, storage_url=s3_url)
    assert compile_pipeline(trained_shop.config, settings, CLUSTER, tmp_path / "pipeline.yaml") == []
    uploaded = config_in(next(yaml.safe_load_all((tmp_path / "pipeline.yaml").read_text()))).data.items.path
    assert uploaded.startswith(s3_url)
    assert Location(uploaded).read_bytes() == Location(trained_shop.config.data.items.path).read_bytes()


def test_submit_refuses_files_that_the_cluster_cannot_read(config_file, server):
    events = shutil.copy(config_file, config_file.with_name("events.csv"))
    with pytest.raises(InputError, match="AFTERCLICK_STORAGE_URL"):
        submit(config_file, server, f"--set=data.events={events}")
    assert not server.stored


def test_each_submission_runs_a_new_version_of_one_pipeline(config_file, server):
    first = submit(config_file, server)
    submit(config_file, server, "--set=train.epochs=2")

    assert first == {
        "kind": "run",
        "id": "runs-1",
        "url": f"{server.url}/#/runs/details/runs-1",
        "state": "started",
    }
    assert len(server.stored["pipelines"]) == len(server.stored["experiments"]) == 1
    run, version = server.stored["runs"][1], server.stored["versions"][1]
    assert run["pipeline_version_reference"]["pipeline_version_id"] == version["pipeline_version_id"]
    uploaded = version["pipeline_spec"]["pipeline_spec"]
    assert config_in(uploaded).train.epochs == 2
    assert not any(task.get("cachingOptions", {}).get("enableCache") for task in tasks_of(uploaded).values())


def test_submit_waits_for_success(config_file, server):
    server.states = ["PENDING", "RUNNING", "SUCCEEDED"]
    assert submit(config_file, server, "--wait")["state"] == "succeeded"
    assert server.states == ["SUCCEEDED"]


@pytest.mark.parametrize(
    ("state", "message"), [("FAILED", "FAILED"), ("CANCELED", "CANCELED"), ("RUNNING", "still")]
)
def test_waiting_fails_unless_the_run_succeeds_in_time(config_file, server, state, message):
    server.states = [state]
    with pytest.raises(AfterclickError, match=message):
        submit(config_file, server, "--wait", "--timeout=0")


def test_a_recurring_run_never_overlaps_itself(config_file, server):
    assert submit(config_file, server, "--cron", "0 0 3 * * *")["state"] == "scheduled"
    (recurring,) = server.stored["recurringruns"]
    assert recurring["trigger"] == {"cron_schedule": {"cron": "0 0 3 * * *"}}
    assert (int(recurring["max_concurrency"]), recurring["no_catchup"], recurring["mode"]) == (
        1,
        True,
        "ENABLE",
    )
    assert not server.stored["runs"]
    with pytest.raises(InputError, match="six fields"):
        submit(config_file, server, "--cron", "0 3 * * *")


def test_a_token_is_sent_and_its_absence_explained(config_file, server, monkeypatch):
    server.token = "hunter2"
    with pytest.raises(AfterclickError, match="KUBEFLOW_TOKEN"):
        submit(config_file, server)
    monkeypatch.setenv("KUBEFLOW_TOKEN", "hunter2")
    assert submit(config_file, server, "--namespace=shop")["state"] == "started"
    assert server.stored["experiments"][0]["namespace"] == "shop"


def test_an_unreachable_host_is_named():
    host = f"http://127.0.0.1:{free_port('127.0.0.1')}"
    with pytest.raises(AfterclickError, match=f"Cannot reach Kubeflow Pipelines at {host}"):
        kubeflow.Kubeflow(host)
