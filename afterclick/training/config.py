"""The `train` section of the config. It is a plain dataclass, so that the loop needs no pydantic."""

import math
from dataclasses import dataclass
from typing import Literal

from afterclick.errors import InputError


@dataclass(frozen=True, kw_only=True)
class TrainConfig:
    __pydantic_config__ = {"extra": "forbid", "use_attribute_docstrings": True}  # noqa: RUF012

    epochs: int = 5
    """The most passes over the training data. Early stopping usually ends training sooner."""
    batch_size: int = 2048
    """Impressions in a worker's step. Four times as many without real ones; fewer if 50 steps need it."""
    learning_rate: float = 0.012
    """The rate for the dense weights."""
    embedding_learning_rate: float = 0.012
    """Adam's rate for the large embedding tables."""
    embedding_damping: float = 0.1
    """An id with less gradient than this in a step moves less, so rare ids stay small. 0 is plain Adam."""
    muon: bool = True
    """Train the wide matrices with Muon. False uses Adam for everything, as the papers do."""
    weight_decay: float = 0.05
    """Decoupled decay of the dense weight matrices."""
    averaging: float = 0.25
    """Keep a running average of the weights over about this share of the latest steps. 0 turns it off."""
    checks_per_epoch: int = 2
    """How often the model is validated and checkpointed. A small log gets fewer checks."""
    patience: int = 2
    """Stop after this many checks in a row without a better validation AUC."""
    negative_rate: float = 1.0
    """The share of unclicked impressions to train on. Scores stay calibrated."""
    min_count: int = 50
    """An id seen fewer times than this in training shares the embedding of unknown ids."""
    seed: int = 0
    """The same seed, data and workers give the same model on the same CPU."""
    workers: int = 1
    """How many Ray Train workers share each epoch."""
    gpu: bool | Literal["auto"] = "auto"
    """Give each worker a GPU. `auto` does so when there are enough at the start of training."""

    def __post_init__(self) -> None:
        for name in ("epochs", "batch_size", "checks_per_epoch", "patience", "min_count", "workers"):
            self._require(name, getattr(self, name) >= 1, "at least 1")
        for name in ("learning_rate", "embedding_learning_rate"):
            self._require(name, 0 < getattr(self, name) < math.inf, "above 0")
        for name in ("weight_decay", "averaging"):
            self._require(name, 0 <= getattr(self, name) <= 1, "from 0 to 1")
        self._require("embedding_damping", 0 <= self.embedding_damping < math.inf, "at least 0")
        self._require("negative_rate", 0 < self.negative_rate <= 1, "above 0 and at most 1")
        self._require("seed", 0 <= self.seed < 2**63, "from 0 to 2^63 - 1")

    def _require(self, name: str, holds: bool, expected: str) -> None:
        if not holds:
            raise InputError(f"train.{name} must be {expected}, not {getattr(self, name)}.")
