"""A change to what a model computes must come with a new code version, or it would go live untested."""

import pytest
import torch

from afterclick.config.recipe import CODE_VERSIONS
from afterclick.models.config import MODELS
from tests.support.batches import random_batch
from tests.support.networks import lively_model

# For each label: the sum of the versions that it depends on, and the spread and mean of its logits.
RECORDED = {
    "wdl": (2, 5.01735, -0.96910),
    "deepfm": (2, 3.24804, 2.92274),
    "din": (2, 0.42494, 0.63704),
    "dien": (2, 0.36504, 0.84068),
    "dmin": (2, 0.56790, 0.39793),
    "dmt": (2, 0.20010, 1.21999),
    "mmoe": (2, 0.31943, 1.05041),
    "dihn": (2, 0.40226, 0.82422),
    "dian": (2, 0.53845, 1.11979),
    "dei2n": (2, 0.47613, 1.03666),
    "duin": (2, 0.44893, 1.07764),
    "duin+dpsa": (3, 0.86936, 0.82745),
}


def fingerprint(label):
    model = lively_model(label)
    for weight in model.parameters():  # by shape alone, so that moving a layer changes nothing
        steps = torch.arange(weight.numel(), dtype=torch.float64)
        weight.data = (torch.sin(steps**2) * 2 / weight.shape[-1] ** 0.5).float().view_as(weight)
    torch.manual_seed(0)
    batch = random_batch()
    with torch.no_grad():
        logits = model(batch).click[batch.candidate_mask]
    versions = sum(CODE_VERSIONS[part] for part in ("layers", *label.split("+")))
    return versions, logits.std().item(), logits.mean().item()


@pytest.mark.parametrize("label", [*MODELS, "duin+dpsa"])
def test_a_model_computes_what_its_version_did(label):
    found = fingerprint(label)
    advice = f"If the model was meant to change, raise its version in models/config.py. Record {found} here."
    assert found == pytest.approx(RECORDED.get(label, ()), abs=2e-4), advice
