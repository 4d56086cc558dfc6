"""Where training has got to, saved so that a killed worker carries on from there."""

import json
from dataclasses import dataclass, field

import safetensors.torch
import torch
from torch import Tensor

from afterclick.inference.bundle import CurvePoint
from afterclick.storage import Location
from afterclick.training.learner import Learner

FORMAT = 1


@dataclass
class TrainingRecord:
    """Every check so far, and the best of them."""

    curve: list[CurvePoint] = field(default_factory=list)
    best: int = -1  # its index in the curve
    offset: float = 0.0
    weights: dict[str, Tensor] = field(default_factory=dict)


@dataclass(frozen=True)
class Checkpoint:
    location: Location
    run: str  # identifies the data and settings; a checkpoint of another run is not resumed

    def save(self, learner: Learner, record: TrainingRecord) -> None:
        header = {"format": FORMAT, "run": self.run, "steps": learner.steps}
        header |= {"curve": record.curve, "best": record.best, "offset": record.offset}
        tensors = learner.tensors() | {f"best.{name}": weight for name, weight in record.weights.items()}
        # Copies, because safetensors refuses tensors that share memory.
        saved = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in tensors.items()}
        saved["header"] = torch.frombuffer(bytearray(json.dumps(header).encode()), dtype=torch.uint8)
        self.location.write_bytes(safetensors.torch.save(saved))

    def resume(self, learner: Learner) -> TrainingRecord:
        """Put the learner back as it was saved, if it was."""
        if not self.location.exists():
            return TrainingRecord()
        tensors = safetensors.torch.load(self.location.read_bytes())
        header = json.loads(tensors["header"].numpy().tobytes())
        if (header["format"], header["run"]) != (FORMAT, self.run):
            return TrainingRecord()
        learner.restore(tensors, header["steps"])
        best = {name.removeprefix("best."): t for name, t in tensors.items() if name.startswith("best.")}
        return TrainingRecord(header["curve"], header["best"], header["offset"], best)
