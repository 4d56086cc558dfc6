import subprocess

import pytest
import yaml

from afterclick.cli.pipeline import TRAINING_CLUSTER
from afterclick.pipelines.cluster import POD_LABELS, RAY_SECRET, STORES_SECRET
from tests.support.manifests import K8S, api_server, pod_templates, ray_service, rendered

OVERLAYS = ["trial", "managed"]
CUSTOM_GROUPS = ("ray.io", "monitoring.coreos.com")


def of_kind(overlay, kind):
    return [manifest for manifest in rendered(overlay) if manifest["kind"] == kind]


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with api_server(tmp_path_factory.mktemp("kubernetes")) as client:
        yield client


def apply(api, manifest, **params):
    version = manifest["apiVersion"]
    base = "/api/v1" if version == "v1" else f"/apis/{version}"
    resource = next(r for r in api.get(base).json()["resources"] if r["kind"] == manifest["kind"])
    scope = "/namespaces/afterclick" if resource["namespaced"] else ""
    return api.patch(
        f"{base}{scope}/{resource['name']}/{manifest['metadata']['name']}",
        content=yaml.safe_dump(manifest),
        headers={"Content-Type": "application/apply-patch+yaml"},
        params={"fieldManager": "tests", "fieldValidation": "Strict", **params},
    )


def as_pod(template):
    metadata = {**template["metadata"], "name": "pod"}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": template["spec"]}


@pytest.mark.system
@pytest.mark.parametrize("overlay", OVERLAYS)
def test_an_api_server_accepts_the_manifests_without_a_warning(api, overlay):
    for manifest in rendered(overlay):
        if not manifest["apiVersion"].startswith(CUSTOM_GROUPS):
            reply = apply(api, manifest)
            assert reply.is_success, reply.text
            assert "warning" not in reply.headers


@pytest.mark.system
def test_the_pods_of_ray_clusters_meet_the_restricted_standard(api):
    for manifest in of_kind("trial", "Namespace") + of_kind("trial", "ServiceAccount"):
        apply(api, manifest).raise_for_status()
    clusters = of_kind("trial", "RayService") + of_kind("trial", "RayCluster")
    pods = [as_pod(template) for cluster in clusters for template in pod_templates(cluster)]
    assert len(pods) == 5
    for pod in pods:
        reply = apply(api, pod, dryRun="All")
        assert reply.is_success, reply.text

    as_root = pods[0] | {"spec": pods[0]["spec"] | {"securityContext": {"runAsUser": 0}}}
    assert "violates PodSecurity" in apply(api, as_root, dryRun="All").text


def test_monitoring_resources_follow_the_prometheus_operators_schemas():
    from cloudcoil.models.prometheus_operator import v1, v1alpha1

    resources = [m for m in rendered("managed") if m["apiVersion"].startswith("monitoring.coreos.com/")]
    assert "PrometheusRule" in {manifest["kind"] for manifest in resources}
    for manifest in resources:
        models = v1 if manifest["apiVersion"].endswith("/v1") else v1alpha1
        getattr(models, manifest["kind"]).model_validate(manifest, extra="forbid")


def test_rays_autoscaler_reads_the_training_cluster_and_can_scale_gpus_from_zero():
    from ray.autoscaler._private.kuberay.autoscaling_config import _derive_autoscaling_config_from_ray_cr

    (cluster,) = of_kind("trial", "RayCluster")
    groups = _derive_autoscaling_config_from_ray_cr(cluster)["available_node_types"]
    assert groups["gpu"]["resources"]["GPU"] == 1
    assert groups["gpu"]["min_workers"] == groups["cpu"]["min_workers"] == 0
    assert groups["headgroup"]["resources"]["CPU"] == 0


@pytest.mark.filterwarnings("ignore::pydantic.PydanticDeprecatedSince20")  # from inside Ray
def test_serving_has_room_for_every_replica_that_it_may_scale_to():
    from ray.serve.schema import ServeDeploySchema

    spec = ray_service()["spec"]
    config = ServeDeploySchema.model_validate(yaml.safe_load(spec["serveConfigV2"]), extra="forbid")
    scaling = config.applications[0].deployments[0].autoscaling_config
    (workers,) = spec["rayClusterConfig"]["workerGroupSpecs"]
    assert workers["minReplicas"] >= scaling["min_replicas"] >= 2
    assert workers["maxReplicas"] >= scaling["max_replicas"]


def test_the_clusters_name_the_pinned_ray():
    (pin,) = (
        line for line in (K8S.parent / "constraints.txt").read_text().split() if line.startswith("ray==")
    )
    versions = {ray_service()["spec"]["rayClusterConfig"]["rayVersion"]}
    versions |= {cluster["spec"]["rayVersion"] for cluster in of_kind("trial", "RayCluster")}
    assert versions == {pin.removeprefix("ray==")}


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_secrets_appear_only_by_reference_and_nothing_is_granted(overlay):
    kinds = {manifest["kind"] for manifest in rendered(overlay)}
    assert not kinds & {"Secret", "Role", "RoleBinding", "ClusterRole", "ClusterRoleBinding"}
    templates = [template for manifest in rendered(overlay) for template in pod_templates(manifest)]
    for container in (container for template in templates for container in template["spec"]["containers"]):
        for variable in container.get("env", []):
            assert "valueFrom" in variable or variable["name"].startswith(
                ("RAY_SERVE", "PGDATA", "POSTGRES_USER")
            )


def test_the_trials_secret_has_every_key_that_its_pods_ask_for():
    lines = subprocess.check_output(K8S / "trial" / "stores-env", text=True).splitlines()
    asked = {
        variable["valueFrom"]["secretKeyRef"]["key"]
        for store in of_kind("trial", "StatefulSet")
        for variable in pod_templates(store)[0]["spec"]["containers"][0]["env"]
        if "valueFrom" in variable
    }
    assert asked and asked <= {line.partition("=")[0] for line in lines}


def test_the_pipelines_pods_can_find_and_reach_the_training_cluster_and_the_stores():
    (cluster,) = of_kind("trial", "RayCluster")
    name, namespace = cluster["metadata"]["name"], cluster["metadata"]["namespace"]
    assert f"http://{name}-head-svc.{namespace}:8265" == TRAINING_CLUSTER
    assert cluster["spec"]["authOptions"]["secretName"] == RAY_SECRET
    for template in pod_templates(cluster):
        assert template["spec"]["containers"][0]["envFrom"] == [{"secretRef": {"name": STORES_SECRET}}]

    open_ports = {
        port["port"]
        for policy in of_kind("trial", "NetworkPolicy")
        for rule in policy["spec"].get("ingress", [])
        if any(peer.get("podSelector", {}).get("matchLabels") == POD_LABELS for peer in rule["from"])
        for port in rule["ports"]
    }
    assert open_ports == {8265, 5432, 6379, 8333}
