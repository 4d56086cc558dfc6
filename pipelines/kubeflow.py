"""Compile the pipeline for Kubeflow Pipelines, and submit it there."""

import re
import sys
import tempfile
import time
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from http import HTTPStatus
from pathlib import Path
from typing import Any

import kfp
from kfp import compiler, dsl, kubernetes
from kfp_server_api import ApiException
from urllib3.exceptions import HTTPError

from afterclick.clock import wall_clock
from afterclick.components.run import timestamp
from afterclick.config.root import Config
from afterclick.data.files import upload
from afterclick.errors import AfterclickError, InputError
from afterclick.pipelines.dag import NAME, build_pipeline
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
_ENDED = ("SUCCEEDED", "FAILED", "SKIPPED", "CANCELED")
_SECONDS_BETWEEN_POLLS = 2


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


def compile_pipeline(config: Config, settings: Settings, cluster: Cluster, out: Path) -> list[str]:
    """Upload the config's local files if storage is remote. Returns the paths that a pod will not find."""
    storage = Location(settings.storage_url)
    _refuse_credentials(config.data.model_dump_json(), "The config's data section")
    _refuse_credentials(settings.storage_url, "AFTERCLICK_STORAGE_URL")
    _refuse_credentials(cluster.ray_address, "--ray-address")
    if not storage.is_local:
        config = upload(config, storage / "uploads")
    with warnings.catch_warnings(action="ignore"):
        pipeline = build_pipeline(config, cluster.equip, needs_server=True)
    try:
        compiler.Compiler().compile(pipeline, str(out))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot write {out}: {error}") from error
    return _local_paths(config)


@dataclass(frozen=True, kw_only=True)
class Submission:
    kind: str  # "run" or "recurring run"
    id: str
    url: str


class Kubeflow:
    """`namespace` is the profile on a multi-user installation, and `token` what it takes as a bearer."""

    def __init__(self, host: str, *, namespace: str | None = None, token: str | None = None) -> None:
        if not host.startswith(("http://", "https://")):
            raise InputError(f"--host takes a URL such as http://localhost:8080, not {host!r}.")
        self._host = host.rstrip("/")
        self._namespace = namespace
        with self._talking(), warnings.catch_warnings(action="ignore"):
            self._client = kfp.Client(host=host, existing_token=token, namespace=namespace or "kubeflow")

    def submit(self, config: Config, settings: Settings, cluster: Cluster, cron: str | None) -> Submission:
        """Upload a new version of the pipeline, and start it now or on a schedule."""
        name = f"{NAME}-{timestamp(wall_clock())}"
        with tempfile.TemporaryDirectory() as folder, self._talking():
            package = Path(folder) / "pipeline.yaml"
            if unreachable := compile_pipeline(config, settings, cluster, package):
                raise InputError(
                    f"The cluster cannot read {unreachable[0]}. Set AFTERCLICK_STORAGE_URL to the cluster's "
                    "storage, so that it can be uploaded, or give its URL in the config."
                )
            client = self._client
            pipeline = client.get_pipeline_id(NAME, namespace=self._namespace) or (
                client.upload_pipeline(str(package), NAME, namespace=self._namespace).pipeline_id
            )
            version = client.upload_pipeline_version(str(package), name, pipeline_id=pipeline)
            experiment = client.create_experiment(NAME, namespace=self._namespace)
            # No enable_caching here: it would override what each task says.
            job: dict[str, Any] = {
                "experiment_id": experiment.experiment_id,
                "job_name": name,
                "pipeline_id": pipeline,
                "version_id": version.pipeline_version_id,
            }
            if cron is None:
                run = client.run_pipeline(**job).run_id
                return Submission(kind="run", id=run, url=f"{self._host}/#/runs/details/{run}")
            run = client.create_recurring_run(cron_expression=cron, no_catchup=True, **job).recurring_run_id
            return Submission(kind="recurring run", id=run, url=f"{self._host}/#/recurringrun/details/{run}")

    def wait(self, run: Submission, seconds: float) -> None:
        """Raise unless the run succeeds in time. The client's own wait never sees a cancelled run end."""
        deadline = time.monotonic() + seconds
        with self._talking():
            while (state := self._client.get_run(run.id).state) not in _ENDED:
                if time.monotonic() > deadline:
                    raise AfterclickError(f"The run is still going after {seconds:g} s: {run.url}")
                time.sleep(_SECONDS_BETWEEN_POLLS)
        if state != "SUCCEEDED":
            raise AfterclickError(f"The run ended as {state}: {run.url}")

    @contextmanager
    def _talking(self) -> Iterator[None]:
        try:
            with redirect_stdout(sys.stderr):  # the client prints links
                yield
        except ApiException as error:
            denied = error.status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN)
            detail = "Check KUBEFLOW_TOKEN and --namespace." if denied else str(error.body)[:500]
            raise AfterclickError(f"Kubeflow answered {error.status} {error.reason}. {detail}") from error
        except (HTTPError, TimeoutError) as error:
            raise AfterclickError(f"Cannot reach Kubeflow Pipelines at {self._host}.") from error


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
