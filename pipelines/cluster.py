"""Compile the pipeline for a cluster: each step's image, resources and secrets."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path

from kfp import compiler, dsl, kubernetes

from afterclick.config.root import Config
from afterclick.data.files import upload
from afterclick.errors import InputError
from afterclick.pipelines.dag import build_pipeline
from afterclick.settings import Settings
from afterclick.storage import Location

# These names are shared with the manifests in k8s/.
STORES_SECRET = "afterclick-stores"
RAY_SECRET = "afterclick-ray"
POD_LABELS = {"app.kubernetes.io/part-of": "afterclick", "app.kubernetes.io/component": "pipeline"}

_STORES = ("AFTERCLICK_DATABASE_URL", "AFTERCLICK_REDIS_URL", "AFTERCLICK_STORAGE_URL")
_S3 = ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_DEFAULT_REGION", "AWS_ENDPOINT_URL")

_ON_RAY = ("features", "train", "evaluate")
# Cores and memory of each step's pod. The steps that hand their work to Ray only wait for it.
_RESOURCES = {
    "validate": ("4", "8Gi"),
    "materialize": ("2", "8Gi"),
    "gate": ("1", "4Gi"),
    "deploy": ("250m", "1Gi"),
    **dict.fromkeys(_ON_RAY, ("250m", "1Gi")),
}

_CREDENTIAL = re.compile(
    r"://[^/\s'\"]*:[^/\s'\"]*@|\b(password|token|sig|signature)\s*=|\bcreate\b[\w\s]*\bsecret\b",
    re.IGNORECASE,
)


@dataclass(frozen=True, kw_only=True)
class Cluster:
    image: str
    ray_address: str

    def equip(self, task: dsl.PipelineTask) -> None:
        cores, memory = _RESOURCES[task.name]
        task.set_container_image(self.image)
        task.set_cpu_request(cores).set_memory_request(memory).set_memory_limit(memory)
        task.set_retry(num_retries=2, backoff_duration="30s", backoff_factor=2)
        kubernetes.set_security_context(task, run_as_user=1000, run_as_group=1000, run_as_non_root=True)
        for name, value in POD_LABELS.items():
            kubernetes.add_pod_label(task, name, value)
        kubernetes.use_secret_as_env(task, STORES_SECRET, {name: name for name in _STORES})
        kubernetes.use_secret_as_env(task, STORES_SECRET, {name: name for name in _S3}, optional=True)
        if task.name in _ON_RAY:
            task.set_env_variable("RAY_ADDRESS", self.ray_address).set_env_variable("RAY_AUTH_MODE", "token")
            kubernetes.use_secret_as_env(task, RAY_SECRET, {"auth_token": "RAY_AUTH_TOKEN"})


def compile_pipeline(
    config: Config, settings: Settings, cluster: Cluster, out: Path, *, retrain: bool = False
) -> list[str]:
    """Upload the config's local files if storage is remote. Returns the paths that a pod will not find."""
    storage = Location(settings.storage_url)
    _refuse_credentials(config.data.model_dump_json(), "The config's data section")
    _refuse_credentials(config.expectations.model_dump_json(), "The config's expectations section")
    _refuse_credentials(settings.storage_url, "AFTERCLICK_STORAGE_URL")
    _refuse_credentials(cluster.ray_address, "--ray-address")
    if not storage.is_local:
        config = upload(config, storage / "uploads")
    with warnings.catch_warnings(action="ignore"):
        pipeline = build_pipeline(config, cluster.equip, needs_server=True, retrain=retrain)
    try:
        compiler.Compiler().compile(pipeline, str(out))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot write {out}: {error}") from error
    return _local_paths(config)


def _refuse_credentials(text: str, where: str) -> None:
    if _CREDENTIAL.search(text):
        raise InputError(
            f"{where} seems to hold a credential, which everyone who can see the pipeline could read. "
            f"Put credentials in the Secret {STORES_SECRET}."
        )


def _local_paths(config: Config) -> list[str]:
    paths: list[str] = []

    def note(path: str) -> str:
        paths.append(path)
        return path

    config.map_paths(note)
    return [path for path in paths if Location(path).is_local]
