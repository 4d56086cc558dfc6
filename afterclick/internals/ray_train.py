"""Ray Train without two helper processes, which no setting leaves out."""

from typing import Any

from ray.train.torch import TorchTrainer

from afterclick.internals.check import require

_callbacks = require("ray.train.v2._internal.callbacks", "DatasetsCallback")
_cleaner = require(
    "ray.train.v2._internal.callbacks.placement_group_callback", "PlacementGroupCleanerCallback"
)
require("ray.train.torch", "TorchTrainer._create_default_callbacks")


class LeanTrainer(TorchTrainer):  # type: ignore[misc]
    def _create_default_callbacks(self) -> list[Any]:
        # The cleaner also delays the end by 12 s, waiting for a dashboard that a private cluster lacks.
        unused = (_callbacks.DatasetsCallback, _cleaner.PlacementGroupCleanerCallback)
        return [c for c in super()._create_default_callbacks() if not isinstance(c, unused)]
