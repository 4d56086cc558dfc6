"""The manifests in k8s/, as Kustomize renders them, and a real API server to show them to."""

import secrets
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

import httpx
import pytest
import yaml
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from afterclick.serving.launch import free_port

K8S = Path(__file__).parents[2] / "k8s"

Manifest = dict[str, Any]


def program(name: str) -> str:
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


@cache
def rendered(overlay: str) -> list[Manifest]:
    output = subprocess.check_output([program("kustomize"), "build", K8S / overlay])
    return list(yaml.safe_load_all(output))


def ray_service() -> Manifest:
    return next(yaml.safe_load_all((K8S / "base" / "serving.yaml").read_text()))


def pod_templates(manifest: Manifest) -> list[Manifest]:
    spec = manifest.get("spec", {})
    spec = spec.get("rayClusterConfig", spec)
    owners = [spec, spec.get("headGroupSpec", {}), *spec.get("workerGroupSpecs", [])]
    return [owner["template"] for owner in owners if "template" in owner]


@contextmanager
def api_server(folder: Path) -> Iterator[httpx.Client]:
    """etcd and kube-apiserver on loopback. No controller or node runs, so nothing is ever started."""
    etcd, peer = (f"http://127.0.0.1:{free_port('127.0.0.1')}" for _ in range(2))
    port = free_port("127.0.0.1")
    token, key = secrets.token_hex(16), folder / "accounts.key"
    (folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
    key.write_bytes(
        ec.generate_private_key(ec.SECP256R1()).private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.TraditionalOpenSSL,
            serialization.NoEncryption(),
        )
    )
    commands = {
        "etcd": {
            "data-dir": folder / "etcd",
            "listen-client-urls": etcd,
            "advertise-client-urls": etcd,
            "listen-peer-urls": peer,
            "initial-advertise-peer-urls": peer,
            "initial-cluster": f"default={peer}",
        },
        "kube-apiserver": {
            "etcd-servers": etcd,
            "bind-address": "127.0.0.1",
            "advertise-address": "127.0.0.1",
            "endpoint-reconciler-type": "none",
            "secure-port": port,
            "cert-dir": folder,
            "token-auth-file": folder / "tokens.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": "afterclick-tests",
            "service-account-key-file": key,
            "service-account-signing-key-file": key,
            "service-cluster-ip-range": "10.96.0.0/24",
        },
    }
    with ExitStack() as stack:
        log = stack.enter_context((folder / "servers.log").open("w"))
        for name, flags in commands.items():
            command = [program(name), *(f"--{flag}={value}" for flag, value in flags.items())]
            process = stack.enter_context(subprocess.Popen(command, stdout=log, stderr=log))
            stack.callback(process.kill)
        headers = {"Authorization": f"Bearer {token}"}
        client = httpx.Client(base_url=f"https://127.0.0.1:{port}", headers=headers, verify=False, timeout=60)
        stack.enter_context(client)
        while not _is_ready(client):
            assert process.poll() is None, (folder / "servers.log").read_text()[-3000:]
            time.sleep(0.3)
        yield client


def _is_ready(client: httpx.Client) -> bool:
    with suppress(httpx.TransportError):
        return client.get("/readyz").is_success
    return False
