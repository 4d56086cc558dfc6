"""A small simulated shop with a champion, made by the pipeline's own steps but without Kubeflow or Ray."""

import shutil
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from afterclick.components import steps
from afterclick.components.run import Run
from afterclick.config.load import load_config
from afterclick.config.root import Config
from afterclick.progress import silent
from afterclick.settings import Settings

if TYPE_CHECKING:
    from afterclick.features.offline.dataset import Dataset

# On so few requests the gate's verdict would be luck.
QUICK = ("train.epochs=1", "train.checks_per_epoch=1", "gate.enabled=false")


def write_small_shop(folder: Path, requests: int = 2000) -> Path:
    from afterclick.simulation.log import write_log
    from afterclick.simulation.shop import Shop

    return write_log(Shop(users=200, items=120, categories=6), folder, requests=requests)


def run_steps(config: Config, settings: Settings, *, retrain: bool = False) -> Run:
    """A whole run in this process."""
    run = run_until_gate(config, settings, retrain=retrain)
    if steps.gate(run):
        steps.materialize(run, silent)
        steps.deploy(run, wait_seconds=60, needs_server=False)
    return run


def run_until_gate(config: Config, settings: Settings, *, retrain: bool = False) -> Run:
    from afterclick.features.offline.dataset import Dataset
    from afterclick.inference.bundle import publish_bundle, save_bundle
    from afterclick.training.fit import fit

    run = Run.new(settings)
    steps.validate(run, config, silent, retrain=retrain)
    steps.features(run, silent)
    for each in run.challengers:
        dataset, model = Dataset.open(each.dataset), each.recipe.model_settings()
        train = each.recipe.train_settings(config.train)
        bundle = fit(
            dataset,
            model,
            train,
            retrieval=each.recipe.retrieval_settings(),
            objective=each.recipe.objective,
            refit=dataset.summary.refit,
            recipe=each.recipe_name,
        )
        save_bundle(bundle, each.model / "scratch")
        publish_bundle(each.model / "scratch", each.model, onnx=_exported(model, bundle.ranker.encoder.sizes))
    steps.evaluate(run, silent)
    return run


@cache
def _exported(model, sizes) -> bytes | None:
    from afterclick.models.registry import build_model
    from afterclick.training.export import export

    return export(build_model(model, sizes))


@dataclass(frozen=True)
class TrainedShop:
    """Shared by the session, so read it only. To change anything, take `copy_home` or `trained_home`."""

    config_path: Path  # events.parquet and items.parquet lie beside it
    config: Config
    settings: Settings
    run: Run

    @property
    def version(self) -> str:
        return self.run.read("version")["name"]

    @property
    def dataset(self) -> "Dataset":
        from afterclick.features.offline.dataset import Dataset

        return Dataset.open(self.run.challengers[0].dataset)

    @property
    def predictions(self) -> str:
        return self.run.read("evaluate")["evaluation"]["predictions"]

    def copy_home(self, folder: Path) -> Settings:
        return Settings.from_environment(shutil.copytree(self.settings.home, folder / "home"))


@pytest.fixture(scope="session")
def trained_shop(tmp_path_factory: pytest.TempPathFactory) -> TrainedShop:
    folder = tmp_path_factory.mktemp("trained")
    config_path = write_small_shop(folder / "shop")
    config, settings = load_config(config_path, QUICK), Settings.from_environment(folder / "home")
    return TrainedShop(config_path, config, settings, run_steps(config, settings))


@pytest.fixture
def trained_home(trained_shop: TrainedShop, tmp_path: Path) -> Settings:
    return trained_shop.copy_home(tmp_path)
