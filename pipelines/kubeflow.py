"""Submit the pipeline to Kubeflow Pipelines, and wait for its run."""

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
from kfp_server_api import ApiException
from urllib3.exceptions import HTTPError

from afterclick.clock import wall_clock
from afterclick.components.run import timestamp
from afterclick.config.root import Config
from afterclick.errors import AfterclickError, InputError
from afterclick.pipelines.cluster import Cluster, compile_pipeline
from afterclick.pipelines.dag import NAME
from afterclick.settings import Settings

_ENDED = ("SUCCEEDED", "FAILED", "SKIPPED", "CANCELED")
_SECONDS_BETWEEN_POLLS = 2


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
        """Upload a new version of the pipeline, and start a run now, or retrains on a schedule."""
        name = f"{NAME}-{timestamp(wall_clock())}"
        with tempfile.TemporaryDirectory() as folder, self._talking():
            package = Path(folder) / "pipeline.yaml"
            if unreachable := compile_pipeline(config, settings, cluster, package, retrain=cron is not None):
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
