"""Untrained models for tests."""

from dataclasses import replace

import torch

from afterclick.models.base import RankingModel
from afterclick.models.config import ModelConfig
from afterclick.models.registry import build_model
from tests.support.batches import SIZES


def lively_model(label: str, **settings: object) -> RankingModel:
    """In evaluation mode, with large embeddings: at their initial size, a wrong mask would go unseen."""
    torch.manual_seed(0)
    model = build_model(replace(ModelConfig.named(label), **settings), SIZES)
    for module in model.modules():
        if isinstance(module, torch.nn.Embedding):
            torch.nn.init.normal_(module.weight)
    return model.eval()
