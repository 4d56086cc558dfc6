import signal
import subprocess
import sys

import psutil
import pytest

from afterclick.runtime import is_loopback
from tests.support.server import survivors
from tests.support.sockets import grpc_refusal, only_loopback

SESSION = """
import signal, sys
from afterclick.runtime import ray_session
from afterclick.settings import Settings

signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell has its background jobs ignore it
with ray_session(Settings.from_environment(sys.argv[1])) as address:
    import ray

    print(ray.get(ray.remote(lambda: address).remote()), flush=True)
    sys.stdin.readline()
"""


def start(home, *wrapper: str) -> subprocess.Popen[str]:
    command = [*wrapper, sys.executable, "-c", SESSION, str(home)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)


@pytest.mark.parametrize("host", ["127.0.0.1", "127.1.2.3", "::1", "[::1]", "localhost", "LOCALHOST"])
def test_loopback_hosts(host):
    assert is_loopback(host)


@pytest.mark.parametrize("host", ["", "0.0.0.0", "::", "192.0.2.1", "localhost.example", "127.0.0.1.example"])
def test_other_hosts(host):
    assert not is_loopback(host)


def test_a_call_after_the_session_starts_no_other_ray(tmp_path):
    script = """
import contextlib, dataclasses, sys
from unittest import mock
import ray
from afterclick.runtime import ray_session
from afterclick.settings import Settings

settings = dataclasses.replace(Settings.from_environment(sys.argv[1]), ray_address="localhost:1")
with mock.patch("ray.init") as init:
    with ray_session(settings):
        pass
    with contextlib.suppress(ray.exceptions.RaySystemError):
        ray.put(1)
print(init.call_count)
"""
    assert subprocess.check_output([sys.executable, "-c", script, tmp_path], text=True) == "1\n"


@pytest.mark.ray
@pytest.mark.system
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_no_process_behind(tmp_path, stop):
    with start(tmp_path) as session:
        session.stdout.readline()
        processes = psutil.Process(session.pid).children(recursive=True)
        session.send_signal(stop)
        session.wait(60)

    assert processes
    assert survivors(processes) == []
    assert (tmp_path / "logs" / "ray" / "raylet.out").exists()


@pytest.mark.ray
def test_a_session_connects_only_to_loopback_and_wants_its_token(tmp_path):
    with only_loopback(tmp_path) as tracer, start(tmp_path, *tracer) as session:
        address = session.stdout.readline().strip()
        refusal = grpc_refusal(address, "/ray.rpc.NodeInfoGcsService/GetAllNodeInfo")

    assert refusal == "UNAUTHENTICATED"


@pytest.mark.ray
@pytest.mark.system
def test_workers_run_at_the_priority_of_their_caller(tmp_path):
    with start(tmp_path) as session:
        session.stdout.readline()
        caller = psutil.Process(session.pid)
        priorities = {process.nice() for process in [caller, *caller.children(recursive=True)]}
        session.stdin.close()
    assert len(priorities) == 1
