"""The compiled pipeline, run as Kubeflow would run it, against real servers on this machine."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml
from kfp.components import load_component_from_text
from rich.console import Console

from afterclick.components.run import Run
from afterclick.config.load import load_config
from afterclick.data.schema import SPLITS
from afterclick.deployment.store import open_deployments
from afterclick.features.offline.dataset import Dataset
from afterclick.pipelines.cluster import RAY_SECRET, STORES_SECRET, Cluster, compile_pipeline
from afterclick.pipelines.local import execute
from tests.support.ray_clusters import RAY_TOKEN, training_cluster
from tests.support.server import serving
from tests.support.trained import QUICK


def as_pods(package, secrets, folder):
    """As Kubernetes would, fill in the secrets that each step asks for, and give it a folder of its own."""
    pipeline, platform = yaml.safe_load_all(package.read_text())
    for step, pod in platform["platforms"]["kubernetes"]["deploymentSpec"]["executors"].items():
        (folder / step).mkdir(parents=True)
        variables = {"AFTERCLICK_HOME": str(folder / step / "home"), "TMPDIR": str(folder / step)}
        for secret in pod["secretAsEnv"]:
            if not secret.get("optional"):
                content = secrets[secret["secretName"]]
                variables |= {key["envVar"]: content[key["secretKey"]] for key in secret["keyToEnv"]}
        container = pipeline["deploymentSpec"]["executors"][step]["container"]
        container.setdefault("env", []).extend({"name": k, "value": v} for k, v in variables.items())
        container["command"] = ["env", "-C", str(folder / step), *container["command"]]
    return load_component_from_text(yaml.safe_dump(pipeline))


def arrays_of(dataset):
    for split in SPLITS:
        for shard in dataset.shards(split):
            yield shard.ids().to_pydict()
            yield from vars(shard.features()).values()


@pytest.mark.system
@pytest.mark.timeout(900)
def test_the_cluster_form_builds_the_same_features_and_ends_with_a_served_model(
    trained_shop, cluster_settings, tmp_path
):
    shop = shutil.copytree(trained_shop.config_path.parent, tmp_path / "shop")
    config = load_config(shop / "afterclick.yaml", [*QUICK, "train.workers=2"])
    secrets = {STORES_SECRET: cluster_settings.environment(), RAY_SECRET: {"auth_token": RAY_TOKEN}}

    with (
        training_cluster(replace(cluster_settings, home=tmp_path / "ray")) as job_server,
        serving(replace(cluster_settings, home=tmp_path / "server"), replicas=2) as server,
    ):
        cluster = Cluster(image="afterclick:cpu", ray_address=job_server)
        compile_pipeline(config, cluster_settings, cluster, tmp_path / "pipeline.yaml")
        shutil.rmtree(shop)
        pipeline = as_pods(tmp_path / "pipeline.yaml", secrets, tmp_path / "pods")
        result = execute(pipeline, cluster_settings, Console(quiet=True), tmp_path / "artifacts")

        assert "Retrying" not in Path(result.log).read_text()
        assert (result.models[0].version, result.status) == ("v1", "live")
        assert [replica.versions for replica in open_deployments(cluster_settings).replicas()] == [["v1"]] * 2
        with server.client() as client:
            reply = client.post("/v1/rank", json={"user_id": "u1", "trigger_id": "i1", "k": 5}).json()
        assert (reply["model"], len(reply["items"])) == ("v1", 5)
        assert not reply.get("degraded")

    built = Dataset.open(Run.newest_first(cluster_settings)[0].challengers[0].dataset)
    assert built.location.url.startswith("s3://")
    np.testing.assert_equal(list(arrays_of(built)), list(arrays_of(trained_shop.dataset)))
