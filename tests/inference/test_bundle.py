import hashlib
import io
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch

from afterclick.errors import AfterclickError
from afterclick.inference.bundle import (
    BundleError,
    bundle_location,
    load_bundle,
    publish_bundle,
    read_info,
    save_bundle,
)
from afterclick.storage import Location
from afterclick.training.fit import fit
from tests.support.datasets import champion_of

FILES = ("manifest.json", "info.json", "encoder.bin", "weights.safetensors", "network.onnx")


@pytest.fixture(scope="module")
def bundle(trained_shop):
    return fit(trained_shop.dataset, trained_shop.config.model, trained_shop.config.train, recipe="abc")


@pytest.fixture
def saved(trained_shop, tmp_path):
    return Location(str(shutil.copytree(champion_of(trained_shop).url, tmp_path / "v7")))


def test_reloads_to_the_same_scores(trained_shop, bundle, storage_settings):
    location, dataset = bundle_location(storage_settings, "v1"), trained_shop.dataset
    save_bundle(bundle, location)
    loaded, features = load_bundle(location), dataset.shards("test")[0].features()
    before, after = (b.ranker.bind(dataset.catalogue()).score(features).click for b in (bundle, loaded))
    np.testing.assert_array_equal(before, after)
    assert (loaded.info.recipe, loaded.info.spec, loaded.info.curve) == (
        "abc",
        dataset.spec,
        bundle.info.curve,
    )
    assert loaded.info.trained_until > dataset.shards("validation")[0].features().time.max()


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", ["missing", "empty", "truncated", "altered"])
def test_damage_is_refused_by_name(saved, name, damage):
    content = (saved / name).read_bytes()
    damaged = {"empty": b"", "truncated": content[:-9], "altered": content[:-9] + b"?" + content[-8:]}
    (saved / name).delete() if damage == "missing" else (saved / name).write_bytes(damaged[damage])
    with pytest.raises(BundleError, match="Bundle v7 "):
        load_bundle(saved)
    with pytest.raises(BundleError, match="Bundle v7 "):
        publish_bundle(saved, saved / "copy", {})


def test_a_newer_format_is_refused(saved):
    (saved / "manifest.json").write_json({"format": 99})
    with pytest.raises(BundleError, match=r"v7 .* format 99"):
        load_bundle(saved)


def test_pickled_weights_are_refused_even_with_a_matching_checksum(saved):
    pickled, manifest = io.BytesIO(), (saved / "manifest.json").read_json()
    torch.save(load_bundle(saved).ranker.network.state_dict(), pickled)
    manifest["sha256"]["weights.safetensors"] = hashlib.sha256(pickled.getvalue()).hexdigest()
    (saved / "weights.safetensors").write_bytes(pickled.getvalue())
    (saved / "manifest.json").write_json(manifest)
    with pytest.raises(BundleError, match="does not load"):
        load_bundle(saved)


def test_publishing_adds_metrics_can_be_retried_and_never_overwrites(saved, tmp_path):
    target = Location(str(tmp_path / "v8"))
    for _ in range(2):
        publish_bundle(saved, target, {"auc": 0.7})
    with pytest.raises(AfterclickError, match="never overwritten"):
        publish_bundle(saved, target, {"auc": 0.9})
    assert load_bundle(target).info.metrics == read_info(saved).metrics | {"auc": 0.7}


def test_reading_what_a_bundle_is_needs_no_pytorch(saved):
    code = (
        "import sys; sys.modules['torch'] = None; "
        "from afterclick.inference.bundle import Location, read_info; "
        "print(read_info(Location(sys.argv[1])).label)"
    )
    assert subprocess.check_output([sys.executable, "-c", code, saved.url], text=True) == "duin+dpsa\n"
