"""After the weights that the gate will judge are chosen, learn on from the data that was held back."""

import copy
from dataclasses import replace

import torch

from afterclick.data.schema import ALL_SPLITS
from afterclick.features.encoding.encoder import Encoder
from afterclick.inference.ranker import Ranker
from afterclick.progress import Progress, silent
from afterclick.training.config import TrainConfig
from afterclick.training.device import CPU
from afterclick.training.learner import Learner
from afterclick.training.lists.stored import RankerData
from afterclick.training.loop import encoded_steps, sized_for
from afterclick.training.process_group import SINGLE_PROCESS, ProcessGroup
from afterclick.training.schedule import Schedule
from afterclick.training.validation import ValidationSet

# A fresh optimiser at the full rate would throw the dense weights about, with few steps left to settle.
_RATE = 0.3
_EPOCHS = 2  # one barely follows a change of taste in a small log, and three overfit


def refit_ranker(
    data: RankerData,
    judged: Ranker,
    encoder: Encoder,
    config: TrainConfig,
    *,
    device: torch.device = CPU,
    group: ProcessGroup = SINGLE_PROCESS,
    progress: Progress = silent,
) -> Ranker:
    """`encoder` also knows the ids that became common after the training split. Every worker calls this."""
    dataset = data.examples
    config = sized_for(dataset, config, group)
    config = replace(config, epochs=_EPOCHS, learning_rate=_RATE * config.learning_rate)
    bound = encoder.bind(dataset.catalogue())
    latest = ValidationSet(data.held_back, bound, device, group, split="test")
    held_back = [shard for split in ALL_SPLITS if split != "train" for shard in dataset.shards(split)]
    schedule = Schedule(held_back, config, latest.click_rate, group)
    torch.manual_seed(config.seed + group.rank)
    learner = Learner(copy.deepcopy(judged.network), config, device, group, calibrated=judged.calibrated)
    for passes in encoded_steps(schedule.steps(), bound, device):
        learner.step(passes)
        progress("Learning from the last days", learner.steps, schedule.total_steps)
    averaged, network = learner.averaged(), copy.deepcopy(judged.network)
    if not judged.calibrated:
        # The sources have learnt the last days in full, and the ranker has only a sample of their lists.
        # So it goes only halfway to what those teach.
        for weight, before in zip(averaged.parameters(), judged.network.parameters(), strict=True):
            weight.lerp_(before.detach().to(device), 0.5)
    network.load_state_dict(averaged.state_dict())
    return replace(
        judged, encoder=encoder, network=network, offset=latest.judge(averaged, config.negative_rate).offset
    )
