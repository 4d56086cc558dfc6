"""Loopback stand-ins for the two clusters in k8s/, each held open by a process of its own.

`ray start --head` is of no use here: it runs a usage reporter that calls out even when reports are off.
"""

import os
import secrets
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx
import yaml

from afterclick.runtime import ray_session
from afterclick.serving import launch
from afterclick.settings import Settings
from tests.support.manifests import K8S, ray_service

RAY_TOKEN = secrets.token_hex(16)


@contextmanager
def training_cluster(settings: Settings) -> Iterator[str]:
    """Two nodes of one CPU each. Yields the URL of their job server."""
    with _held_open("training", settings, {"RAY_OVERRIDE_RESOURCES": '{"CPU": 1}'}) as url:
        yield url


@contextmanager
def serving_cluster(settings: Settings) -> Iterator[str]:
    """The RayService's application, with its containers' environment. Only the address is another."""
    head = ray_service()["spec"]["rayClusterConfig"]["headGroupSpec"]["template"]["spec"]["containers"][0]
    with _held_open("serving", settings, {v["name"]: v["value"] for v in head["env"]}) as url:
        yield url


@contextmanager
def _held_open(role: str, settings: Settings, variables: dict[str, str]) -> Iterator[str]:
    port = launch.free_port("127.0.0.1")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with subprocess.Popen(
        [sys.executable, "-m", __name__, role, str(port)],
        env=os.environ | settings.environment() | variables | {"RAY_AUTH_TOKEN": RAY_TOKEN, "PATH": path},
        cwd=K8S.parent,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        text=True,
    ) as holder:
        try:
            assert "ready\n" in holder.stdout, f"The {role} cluster did not start."
            yield f"http://127.0.0.1:{port}"
        finally:
            holder.communicate()  # it ends when its input does


def _start_training(stack: ExitStack, port: int) -> None:
    address = stack.enter_context(ray_session(Settings.from_environment()))
    import ray
    from ray._private.node import Node
    from ray._private.parameter import RayParams

    node = ray._private.worker.global_worker.node
    # As `ray start` does. Without it, a job would join any Ray cluster that it finds on this machine.
    ray._private.utils.write_ray_address(address, node.get_temp_dir_path())
    job_server = [
        *(sys.executable, Path(ray.__file__).parent / "dashboard" / "dashboard.py"),
        "--modules-to-load=JobHead,NodeHead",  # and so not the usage reporter
        *("--host=127.0.0.1", "--node-ip-address=127.0.0.1", f"--port={port}", f"--gcs-address={address}"),
        *(f"--cluster-id-hex={node.cluster_id.hex()}", f"--temp-dir={node.get_temp_dir_path()}"),
        *(f"--session-dir={node.get_session_dir_path()}", f"--log-dir={node.get_logs_dir_path()}"),
    ]
    process = stack.enter_context(subprocess.Popen(job_server, stdout=sys.stderr))
    stack.callback(process.terminate)
    # As ray.cluster_utils adds one. `ray start` would not stay on loopback.
    any_ports = dict.fromkeys(("node_manager_port", "min_worker_port", "max_worker_port"), 0)
    parameters = RayParams(
        gcs_address=address,
        object_store_memory=300 * 2**20,
        include_log_monitor=False,
        dashboard_agent_listen_port=launch.free_port("127.0.0.1"),
        **any_ports,
    )
    second_node = Node(parameters, head=False)
    stack.callback(second_node.kill_all_processes, check_alive=False)
    while len(ray.nodes()) < 2 or not _answers(port):
        assert process.poll() is None
        time.sleep(0.2)


def _answers(port: int) -> bool:
    try:
        headers = {"Authorization": f"Bearer {os.environ['RAY_AUTH_TOKEN']}"}
        return httpx.get(f"http://127.0.0.1:{port}/api/version", headers=headers).is_success
    except httpx.TransportError:
        return False


def _start_serving(stack: ExitStack, port: int) -> None:
    folder = stack.enter_context(tempfile.TemporaryDirectory(dir="/tmp"))
    os.environ.update(launch.serve_environment("127.0.0.1", 2, folder) | os.environ)
    stack.enter_context(ray_session(Settings.from_environment(), cpus=2, for_serve=True))
    from ray import serve
    from ray.serve.context import _get_global_client
    from ray.serve.schema import ServeDeploySchema

    # These two calls are what Ray's dashboard makes when KubeRay sends it the config.
    config = ServeDeploySchema.model_validate(yaml.safe_load(ray_service()["spec"]["serveConfigV2"]))
    serve.start(proxy_location=config.proxy_location, http_options={"host": "127.0.0.1", "port": port})
    _get_global_client().deploy_apps(config)
    states = []
    while states != ["RUNNING"]:
        time.sleep(0.2)
        states = [application.status for application in serve.status().applications.values()]
        assert "DEPLOY_FAILED" not in states, serve.status()


if __name__ == "__main__":
    with ExitStack() as holding:
        {"training": _start_training, "serving": _start_serving}[sys.argv[1]](holding, int(sys.argv[2]))
        print("ready", flush=True)
        sys.stdin.read()
