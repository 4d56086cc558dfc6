"""A small shop's features, online, with the parts of a replica that keep them so. No model is trained."""

from pathlib import Path

import numpy as np
import pytest

from afterclick.config.load import load_config
from afterclick.data.forgotten import NOBODY
from afterclick.data.log import Log
from afterclick.data.prepare import prepare_log
from afterclick.eventlog.export import export_events
from afterclick.eventlog.forgotten import read_forgotten
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.history.row import History
from afterclick.features.offline.build import build_dataset
from afterclick.features.offline.dataset import Dataset
from afterclick.online.ingest import Ingest
from afterclick.online.maintenance import Maintenance
from afterclick.online.materialize import materialize
from afterclick.online.snapshots import Snapshots
from afterclick.online.store import OnlineHistories
from afterclick.online.training_catalogue import add_live_catalogue
from afterclick.settings import Settings
from afterclick.simulation.log import write_log
from afterclick.simulation.shop import Shop
from afterclick.storage import Location
from tests.support.events import LogBench


def build(config_path: Path, folder: Path, *overrides: str, server: LogBench | None = None) -> Dataset:
    config, root = load_config(config_path, overrides), Location(str(folder))
    forgotten = read_forgotten(server.engine) if server else NOBODY
    received_before = server and export_events(server.engine, server.settings, root / "server")
    events = root / "server" if received_before else None
    prepare_log(
        config, root / "log", server_events=events, received_before=received_before, forgotten=forgotten
    )
    if server:
        add_live_catalogue(Log.open(root / "log"), server.settings)
    return build_dataset(Log.open(root / "log"), config.features.spec(), root / "dataset")


@pytest.fixture(scope="session")
def online_config(tmp_path_factory: pytest.TempPathFactory) -> Path:
    return write_log(Shop(users=30, items=60, categories=4), tmp_path_factory.mktemp("shop"), requests=400)


@pytest.fixture(scope="session")
def online_dataset(online_config: Path, tmp_path_factory: pytest.TempPathFactory) -> Dataset:
    return build(online_config, tmp_path_factory.mktemp("dataset"))


@pytest.fixture
def replica(backend_settings: Settings, online_dataset: Dataset) -> "Replica":
    materialize(online_dataset, backend_settings)
    return Replica(backend_settings, online_dataset)


@pytest.fixture
def local_replica(local_settings: Settings, online_dataset: Dataset) -> "Replica":
    materialize(online_dataset, local_settings)
    return Replica(local_settings, online_dataset)


class Replica(LogBench):
    def __init__(self, settings: Settings, dataset: Dataset) -> None:
        super().__init__(settings, now=dataset.summary.last + 1000)
        self.spec = dataset.spec
        self.snapshots = Snapshots(self.engine, settings)
        self.ingest = Ingest(self.engine, settings, self.clock, self.snapshots)
        self.maintenance = Maintenance(self.engine, settings)
        self.store = OnlineHistories(settings)
        self.snapshots.poll([self.spec])

    def history(self, user_id: str) -> History:
        return self.store.read([user_id])[0]

    def clicked(self, user_id: str) -> list[str]:
        return [event.item_id for event in self.history(user_id).events("click")]

    def refreshed(self) -> Aggregates:
        self.maintenance.refresh([self.spec], self.now)
        self.snapshots.poll([self.spec])
        return self.snapshots.aggregates(self.spec)


def latest_totals(aggregates: Aggregates) -> dict[str, list[list[int]]]:
    """Every pair's counts at the end of the aggregates, however much of their past is kept."""
    return {
        view: np.column_stack([table.targets, table.totals[table.target_starts[1:] - 1]]).tolist()
        for view, table in aggregates.tables.items()
    }
