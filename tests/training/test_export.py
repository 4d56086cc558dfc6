import os
import subprocess
import sys
from dataclasses import fields, replace

import pytest
import torch
from torch import nn
from torch.testing import assert_close

from afterclick.errors import InputError
from afterclick.inference.exported import ExportedNetwork
from afterclick.models.base import Prediction
from afterclick.models.config import MODELS, ModelConfig
from afterclick.models.din import DIN
from afterclick.models.layers.masking import later_count
from afterclick.training.export import export
from tests.support.batches import SIZES, random_batch, take_requests, without_padding
from tests.support.datasets import champion_of
from tests.support.networks import lively_model

LABELS = [
    "duin+dpsa",
    "duin+dpsa+paper",
    *(f"{name}+trigger" for name in MODELS if name not in ("dien", "duin")),
]


def assert_exports_faithfully(model):
    """From an untrained twin, as in a run, and on requests of every size, which come without labels."""
    weights = {name: weight.numpy() for name, weight in model.state_dict().items()}
    exported = ExportedNetwork(export(type(model)(model.config, model.sizes)), weights)
    batch = random_batch(sizes=model.sizes)
    names = {field.name for field in fields(batch)} - {"clicked", "purchased", "list_weights"}
    for row in range(len(batch.user)):
        padded = take_requests(batch, slice(row, row + 1))
        for request in (padded, without_padding(padded)):
            scores = exported({name: getattr(request, name).numpy() for name in names})
            actual = {name: torch.from_numpy(values) for name, values in scores.items()}
            assert_close(actual, model(request).outputs, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("label", LABELS)
def test_a_graph_from_untrained_weights_gives_a_models_scores_at_any_size(label):
    assert_exports_faithfully(lively_model(label))


class Positional(DIN):
    """Relies on a history being no longer than `sizes.history`."""

    exportable = True

    def __init__(self, config, sizes):
        super().__init__(config, sizes)
        self.positions = nn.Embedding(sizes.history, self.width)

    def predict(self, x):
        return super().predict(replace(x, history=x.history + self.positions(later_count(x.history_mask))))


class Tied(DIN):
    exportable = True

    def __init__(self, config, sizes):
        super().__init__(config, sizes)
        self.by_trigger = self.by_candidate
        self.by_candidate.score.right.weight = self.by_candidate.score.product.weight


class NamedLikeAnInput(DIN):
    exportable = True

    def __init__(self, config, sizes):
        super().__init__(config, sizes)
        self.candidates = nn.Parameter(torch.randn(self.width))

    def predict(self, x):
        return super().predict(replace(x, candidates=x.candidates + self.candidates))


class ShapedByLabels(DIN):
    exportable = True

    def predict(self, x):
        return Prediction(click=super().predict(x).click + x.batch.clicked.clamp(max=0))


@pytest.mark.parametrize(
    ("model", "history"),
    [(Positional, 1), (Positional, 2), (Tied, 6), (NamedLikeAnInput, 6), (ShapedByLabels, 6)],
)
def test_a_class_of_ones_own_is_exported(model, history):
    config = ModelConfig(name="din", trigger=True, dpsa=model is Positional, counts=False)
    assert_exports_faithfully(model(config, replace(SIZES, history=history)).eval())


def test_a_graph_holds_neither_weights_nor_paths(trained_shop):
    graph, weights = (
        (champion_of(trained_shop) / name).read_bytes() for name in ("network.onnx", "weights.safetensors")
    )
    assert 0 < len(graph) < len(weights) / 3
    assert b".py" not in graph


class Branching(DIN):
    def predict(self, x):
        return super().predict(x) if x.history_mask.any() else None


def test_a_subclass_of_a_built_in_model_is_not_exported_unasked():
    assert export(Branching(ModelConfig(name="din"), SIZES)) is None


def test_a_class_that_is_wrongly_marked_is_refused(monkeypatch):
    monkeypatch.setattr(Branching, "exportable", True)
    with pytest.raises(InputError, match="marked exportable, but is not"):
        export(Branching(ModelConfig(name="din"), SIZES))


def test_usage_reports_are_off_before_onnx_runtime_is_imported():
    script = """
import os, sys
def stop(event, arguments):
    if event == "import" and arguments[0] == "onnxruntime":
        print(os.environ["ORT_DISABLE_TELEMETRY"], flush=True)
        os._exit(0)
sys.addaudithook(stop)
import afterclick.training.export
from afterclick.inference.exported import ExportedNetwork
ExportedNetwork(b"", {})
"""
    environment = os.environ | {"ORT_DISABLE_TELEMETRY": "0"}
    assert subprocess.check_output([sys.executable, "-c", script], env=environment, text=True) == "1\n"
