"""`afterclick serve` as a child process, for the demo, the benchmarks and the tests."""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import httpx
import psutil

from afterclick.errors import AfterclickError
from afterclick.settings import Settings

_STOP_SECONDS = 30


@dataclass(frozen=True)
class Server:
    url: str
    process: subprocess.Popen[bytes]
    settings: Settings
    log: Path  # its standard error

    def client(self) -> httpx.Client:
        """A client with the strongest token that the server has."""
        token = self.settings.admin_token or self.settings.token
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        return httpx.Client(base_url=self.url, headers=headers, timeout=30, trust_env=False)

    def replicas(self) -> list[psutil.Process]:
        found = []
        for process in psutil.Process(self.process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                if "ServeReplica" in " ".join(process.cmdline()):  # the title that Ray gives the process
                    found.append(process)
        return found


@contextmanager
def background_server(
    settings: Settings, *, replicas: int = 1, clock: str = "replay", port: int = 0
) -> Iterator[Server]:
    """Yields once every replica is warm, by default on a free port, and stops the server afterwards."""
    log = settings.home / "logs" / "serve.log"
    log.parent.mkdir(parents=True, exist_ok=True)
    options = [f"--port={port}", f"--replicas={replicas}", f"--clock={clock}", "--json"]
    with log.open("wb") as errors:
        process = subprocess.Popen(
            [sys.executable, "-m", "afterclick", "serve", *options],
            env=os.environ | settings.environment(),
            stdout=subprocess.PIPE,
            stderr=errors,
        )
    assert process.stdout
    with process:
        try:
            if not (ready := process.stdout.readline()):
                raise AfterclickError(f"The server did not start:\n{log.read_text()[-2000:]}")
            yield Server(json.loads(ready)["url"], process, settings, log)
        finally:
            process.terminate()
            try:
                process.wait(_STOP_SECONDS)
            finally:
                process.kill()
