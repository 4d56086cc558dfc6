"""Prometheus's text format, and a real Prometheus that runs the rules in k8s/monitoring."""

import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx
import yaml
from prometheus_client.parser import text_string_to_metric_families

from afterclick.serving.launch import free_port
from tests.support.manifests import K8S, program
from tests.support.server import eventually

MONITORING = K8S / "monitoring"


def scraped(text: str, name: str, by: str = "") -> dict[str, float]:
    """The sum of a metric for each value of one label."""
    sums: dict[str, float] = {}
    for family in text_string_to_metric_families(text):
        for sample in family.samples:
            if sample.name == f"afterclick_{name}":
                label = sample.labels[by] if by else ""
                sums[label] = sums.get(label, 0) + sample.value
    return sums


def write_rule_file(folder: Path) -> Path:
    path = folder / "rules.yaml"
    path.write_text(yaml.safe_dump(yaml.safe_load((MONITORING / "rules.yaml").read_text())["spec"]))
    return path


class Prometheus:
    def __init__(self, client: httpx.Client) -> None:
        self._client = client

    def has_scraped(self) -> bool:
        with suppress(httpx.HTTPError):  # still starting
            return bool(self.query("up == 1"))
        return False

    def ask(self, path: str, **parameters: str):
        return self._client.get(f"/api/v1/{path}", params=parameters).raise_for_status().json()["data"]

    def query(self, expression: str, by: str | None = None) -> dict[str, float]:
        """The value of each series, keyed by one label or else by all."""
        return {
            series["metric"][by] if by else str(series["metric"]): float(series["value"][1])
            for series in self.ask("query", query=expression)["result"]
        }


@contextmanager
def prometheus(folder: Path, target: str, token: str) -> Iterator[Prometheus]:
    """Scrapes `target` every second, and yields after the first scrape."""
    job = {
        "job_name": "afterclick",
        "authorization": {"credentials": token},
        "static_configs": [{"targets": [target]}],
    }
    config = {
        "global": {"scrape_interval": "1s", "evaluation_interval": "1s"},
        "rule_files": [str(write_rule_file(folder))],
        "scrape_configs": [job],
    }
    (folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port('127.0.0.1')}"
    command = [
        program("prometheus"),
        f"--config.file={folder / 'prometheus.yaml'}",
        f"--storage.tsdb.path={folder / 'tsdb'}",
        f"--web.listen-address={address}",
        "--log.level=warn",
    ]
    with (
        subprocess.Popen(command) as process,
        httpx.Client(base_url=f"http://{address}", trust_env=False) as client,
    ):
        try:
            running = Prometheus(client)
            eventually(running.has_scraped)
            yield running
        finally:
            process.kill()
