"""Where the processes that a test started listen and connect."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import grpc
import psutil
import pytest

from afterclick.runtime import is_loopback


def listening(process: psutil.Process) -> list[tuple[str, int]]:
    connections = process.net_connections("tcp")
    return [(c.laddr.ip.removeprefix("::ffff:"), c.laddr.port) for c in connections if c.status == "LISTEN"]


@contextmanager
def only_loopback(folder: Path) -> Iterator[list[str]]:
    """Yields a prefix for a command, and afterwards checks every address that it used."""
    if not shutil.which("strace"):
        pytest.skip("needs strace")
    calls = folder / "calls"
    yield ["strace", "-f", "--seccomp-bpf", "-e", "trace=connect,sendto", "-o", str(calls)]
    hosts = set(re.findall(r'(?:inet_addr\(|AF_INET6, )"(?:::ffff:)?([^"]+)"', calls.read_text()))
    assert hosts
    assert all(map(is_loopback, hosts)), hosts


def grpc_refusal(address: str, method: str) -> str:
    """The status with which a call that has no token fails."""
    with (
        grpc.insecure_channel(address, [("grpc.enable_http_proxy", 0)]) as channel,
        pytest.raises(grpc.RpcError) as refusal,
    ):
        channel.unary_unary(method)(b"", timeout=10)
    return refusal.value.code().name
