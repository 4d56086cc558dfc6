"""A learned baseline for the next click: a small GRU with tied and normalised item vectors."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, normalize

from afterclick.features.native.compiled import Array
from benchmarks.lists.baselines import Groups, Score
from benchmarks.lists.cases import Case

_WIDTH, _LONGEST, _TEMPERATURE = 64, 16, 0.075
_EPOCHS, _RATE, _STEPS_PER_EPOCH, _MOST_CLICKS_PER_STEP, _NEGATIVES = 6, 0.01, 150, 2048, 1024


class Network(nn.Module):
    def __init__(self, items: int) -> None:
        super().__init__()
        self.table = nn.Parameter(torch.randn(items, _WIDTH) / 16)
        self.gru, self.out = nn.GRU(_WIDTH, _WIDTH, batch_first=True), nn.Linear(_WIDTH, _WIDTH)

    def vectors(self, items: Tensor) -> Tensor:
        return normalize(nn.functional.embedding(items, self.table), dim=-1)

    def forward(self, clicks: Tensor) -> Tensor:
        """A query after each click. It starts from a fading mean of the clicks, which suits rare items."""
        inputs = dropout(self.vectors(clicks) * _WIDTH**0.5, 0.25, self.training)
        steps = torch.arange(clicks.shape[1])
        fading = (0.6 ** (steps[:, None] - steps)).tril()
        return normalize(fading @ inputs / 2 + self.out(self.gru(inputs)[0]), dim=-1) / _TEMPERATURE


def gru(visits: Groups) -> Score:
    torch.manual_seed(0)
    network = Network(visits.size)
    _train(network, visits)
    network.eval().requires_grad_(False)
    vectors = network.vectors(torch.arange(visits.size))

    def score(case: Case) -> Array:
        clicks = torch.from_numpy(visits.numbers(case.clicks)[-_LONGEST:])
        return (vectors @ network(clicks[None])[0, -1]).numpy() if len(clicks) else np.bincount(visits.item)

    return score


def _train(network: Network, visits: Groups) -> None:
    random, counts = np.random.default_rng(0), np.bincount(visits.item)
    batches = [batch for _ in range(_EPOCHS) for batch in _epoch(visits, random)]
    # Negatives are drawn without replacement, so a small catalogue gets a full softmax.
    chances = torch.tensor(np.minimum(_NEGATIVES * counts**0.5 / (counts**0.5).sum(), 1), dtype=torch.float32)
    optimiser = torch.optim.Adam(network.parameters(), fused=True)
    for step, clicks in enumerate(batches):
        is_scored = torch.rand(visits.size) < chances
        is_scored[clicks[:, 1:]] = True
        # Another row's target stands in as a negative, which makes a popular item likelier to be one.
        expected = torch.tensor(counts * clicks[:, 1:].numel() / counts.sum(), dtype=torch.float32)
        (scored,) = is_scored.nonzero(as_tuple=True)
        correction = (1 - (1 - chances[scored]) * (-expected[scored]).exp()).log()
        logits = network(clicks[:, :-1]).flatten(0, 1) @ network.vectors(scored).T - correction
        optimiser.zero_grad()
        cross_entropy(logits, torch.searchsorted(scored, clicks[:, 1:].flatten().contiguous())).backward()
        optimiser.param_groups[0]["lr"] = _RATE * min((step + 1) / 30, 1 - step / len(batches))
        optimiser.step()


def _epoch(visits: Groups, random: np.random.Generator) -> list[Tensor]:
    """Batches in random order. Each has stretches of visits that are equally long, and needs no padding."""
    places = np.arange(len(visits.item))
    starts = places[(places - visits.firsts[visits.group]) % _LONGEST == 0]
    ends = np.append(visits.firsts[1:], len(places))[visits.group[starts]]
    lengths, batches = np.minimum(ends - starts, _LONGEST + 1), []
    size = np.clip(len(places) // _STEPS_PER_EPOCH, _LONGEST, _MOST_CLICKS_PER_STEP)
    for length in np.unique(lengths[lengths > 1]):
        stretches = visits.item[random.permutation(starts[lengths == length])[:, None] + np.arange(length)]
        batches += torch.from_numpy(stretches).split(max(1, int(size // length)))
    return [batches[number] for number in random.permutation(len(batches))]
