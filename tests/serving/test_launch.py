"""The real thing: `afterclick serve` with two replicas."""

import json
import socket
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import httpx
import psutil
import pytest
from typer.testing import CliRunner

from afterclick.cli.main import app
from afterclick.deployment.store import open_deployments
from afterclick.experiments.assignment import assign
from afterclick.inference.bundle import bundle_location
from afterclick.runtime import is_loopback
from afterclick.serving import limits
from tests.support.server import (
    Traffic,
    click,
    copy_version,
    eventually,
    rank,
    send,
    serving,
    survivors,
    wait_until_followed,
)
from tests.support.sockets import grpc_refusal, listening, only_loopback


@pytest.fixture(scope="module")
def server(shared_home):
    with serving(
        replace(shared_home, token="client-secret", admin_token="admin-secret"), replicas=2
    ) as server:
        yield server
        processes = psutil.Process(server.process.pid).children(recursive=True)

    assert server.process.returncode == 0
    assert survivors(processes) == []
    assert open_deployments(shared_home).replicas() == []
    assert "-secret" not in "".join(log.read_text() for log in server.log.parent.rglob("*.log"))


@pytest.mark.ray
def test_every_port_is_on_loopback(server):
    processes = psutil.Process(server.process.pid).children(recursive=True)
    hosts = {host for process in survivors(processes) for host, _ in listening(process)}

    assert hosts
    assert all(map(is_loopback, hosts)), hosts


@pytest.mark.ray
def test_a_replicas_own_ports_refuse_calls_without_a_token(server):
    addresses = [f"{host}:{port}" for host, port in listening(server.replicas()[0])]
    refusals = {
        address: grpc_refusal(address, "/ray.serve.ASGIService/HandleRequest") for address in addresses
    }
    [http] = [address for address, refusal in refusals.items() if refusal == "UNAVAILABLE"]

    assert "UNAUTHENTICATED" in refusals.values()
    assert httpx.get(f"http://{http}/", trust_env=False).status_code == 401


@pytest.mark.ray
def test_tokens_and_limits_hold_through_the_proxy(server):
    with httpx.Client(base_url=server.url, trust_env=False, timeout=30) as client:
        assert client.get("/readyz").status_code == 200
        assert client.post("/v1/rank", json={"user_id": "u1"}).status_code == 401
        client.headers["Authorization"] = "Bearer client-secret"
        assert client.get("/docs").status_code == 200
        assert client.get("/metrics").status_code == client.get("/").status_code == 403
        assert client.post("/v1/rank", content=b" " * (limits.BODY_BYTES + 1)).status_code == 413
        assert len(rank(client, candidates=None)["items"]) == 20


@pytest.mark.ray
def test_a_click_shapes_the_next_request_on_whichever_replica(server):
    with server.client() as client:
        for number in range(10):
            send(client, click("wanderer", f"i{number}"))
            assert {rank(client, user_id="wanderer")["trigger_id"] for _ in range(2)} == {f"i{number}"}

        assert client.get("/metrics").text.count("\nafterclick_candidates_total{") == 2


@pytest.mark.ray
def test_changes_reach_every_replica_and_lose_no_request(server):
    deployments, users = open_deployments(server.settings), [f"u{number}" for number in range(20)]
    good, corrupt = copy_version(server.settings, "good"), copy_version(server.settings, "corrupt")
    Path(bundle_location(server.settings, corrupt).url, "weights.safetensors").write_bytes(b"cut short")

    def serving_after(change, *arguments) -> list[tuple[str, str]]:
        change(*arguments)
        wait_until_followed(deployments, replicas=2)
        traffic.wait_for_more(5)
        return [(reply["model"], reply["arm"]) for reply in (rank(client, user_id=user) for user in users)]

    with server.client() as client, Traffic(client).flowing() as traffic:
        arms = serving_after(deployments.start_experiment, "e", [good], 0.4)
        assert arms == [assign(deployments.state(), user)[:2] for user in users]
        assert set(serving_after(lambda: deployments.stop_experiment("e", ship="treatment"))) == {
            (good, "champion")
        }
        assert set(serving_after(deployments.promote, corrupt)) == {(good, "champion")}
        deployments.rollback()
        assert set(serving_after(deployments.rollback)) == {("v1", "champion")}

    assert {status for status, _ in traffic.ranks + traffic.clicks} == {200}
    eventually(lambda: f"Bundle {corrupt} cannot be used" in server.log.read_text())


def test_a_taken_port_is_refused_before_anything_starts(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        result = CliRunner().invoke(app, ["serve", f"--home={tmp_path}", f"--port={taken.getsockname()[1]}"])

    assert "already in use" in str(result.exception)
    assert result.exception.exit_status == 2


@pytest.mark.ray
@pytest.mark.system
def test_a_server_connects_only_to_loopback(trained_home, tmp_path):
    command = [
        sys.executable,
        "-m",
        "afterclick",
        "serve",
        f"--home={trained_home.home}",
        "--port=0",
        "--json",
    ]
    with (
        only_loopback(tmp_path) as tracer,
        subprocess.Popen([*tracer, *command], stdout=subprocess.PIPE) as traced,
    ):
        try:
            ready = json.loads(traced.stdout.readline())
            with httpx.Client(base_url=ready["url"], trust_env=False, timeout=30) as client:
                send(client, click("u1", "i1", request_id=rank(client)["request_id"]))
                assert client.get("/metrics").is_success
        finally:
            for server in psutil.Process(traced.pid).children():
                server.terminate()

    assert "stale" in ready["warnings"][0]  # on the wall clock, the simulated log is old
