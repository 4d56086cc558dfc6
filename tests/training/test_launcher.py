from dataclasses import replace
from pathlib import Path

import pytest

from afterclick.errors import InputError
from afterclick.inference.bundle import load_bundle, publish_bundle
from afterclick.models.config import ModelConfig
from afterclick.runtime import ray_session
from afterclick.settings import Settings
from afterclick.storage import Location
from afterclick.training.config import TrainConfig
from afterclick.training.launcher import train_on_ray
from afterclick.training.lists.stored import RankerData
from afterclick.training.process_group import ProcessGroup
from afterclick.training.schedule import Schedule
from tests.support.datasets import champion_of, in_uneven_shards

pytestmark = pytest.mark.ray

DIN = ModelConfig(name="din")
TWO_WORKERS = TrainConfig(epochs=2, batch_size=64, workers=2, patience=10, gpu=False)


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    settings = Settings.from_environment(tmp_path_factory.mktemp("home"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))  # so that workers find the plug-in
        patch.setenv("MORTAL_RUN", str(settings.home / "mortal"))
        with ray_session(settings):
            yield settings


@pytest.fixture(scope="module")
def dataset(trained_shop, tmp_path_factory):
    """Without a refit, which has no checkpoints."""
    uneven = in_uneven_shards(trained_shop.dataset, tmp_path_factory.mktemp("uneven") / "data")
    uneven = replace(uneven, summary=replace(uneven.summary, refit=False))
    uneven.save()
    return uneven


@pytest.fixture(scope="module")
def unbroken(trained_shop, dataset, settings, tmp_path_factory):
    out = Location(str(tmp_path_factory.mktemp("model")))
    # As an earlier try would have left it, if it had died just before saving the bundle.
    publish_bundle(champion_of(trained_shop), out / "scratch" / "trained", {})
    train_on_ray(dataset, DIN, TWO_WORKERS, out, settings, recipe="abc")
    return out


def test_two_workers_finish_on_uneven_data(unbroken):
    info = load_bundle(unbroken).info
    assert (info.recipe, info.curve[-1]["epoch"]) == ("abc", 2)
    assert info.metrics["validation_auc"] > 0.6
    assert not (unbroken / "scratch").exists()


def test_the_bundle_has_its_exported_network(unbroken):
    assert load_bundle(unbroken).ranker.exported


@pytest.mark.system
def test_a_killed_worker_resumes_from_its_checkpoint(dataset, settings, unbroken, monkeypatch):
    out, steps = Location(str(settings.home / "mortal")), []

    def count_steps_then_publish(*arguments, **options):
        shards = RankerData.open(dataset, out / "scratch" / "lists").examples.shards("train")
        steps.extend(Schedule(shards, TWO_WORKERS, 0.1, ProcessGroup(0, 2)).steps())
        publish_bundle(*arguments, **options)

    monkeypatch.setattr("afterclick.training.launcher.publish_bundle", count_steps_then_publish)
    mortal = replace(DIN, name="tests.support.workers:DiesOnce")
    train_on_ray(dataset, mortal, TWO_WORKERS, out, settings)
    assert (out / "weights.safetensors").read_bytes() == (unbroken / "weights.safetensors").read_bytes()
    workers = (out / "passes").read_bytes().split()
    assert len(set(workers)) == 2
    assert len(workers) == sum(map(len, steps)) + 1  # only the pass in which it died was taken twice


@pytest.mark.system
def test_bad_settings_come_back_as_such(dataset, settings, tmp_path):
    with pytest.raises(InputError, match="diverged"):
        train_on_ray(
            dataset, DIN, TrainConfig(epochs=1, learning_rate=1e30), Location(str(tmp_path)), settings
        )
