"""The shared layers as a paper would write them: one vector at a time, with no padding, masks or batches."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.testing import assert_close

from afterclick.models.base import RankingModel
from afterclick.models.batch import Batch
from afterclick.models.head import Head, InputLayer
from afterclick.models.inputs import ATTRIBUTE, ID, PADDING, UNKNOWN
from afterclick.models.layers.attention import Attention, LocalActivation, TransformerLayer
from afterclick.models.layers.mlp import CrossMLP
from tests.support.batches import random_batch


def cross_mlp(layer: CrossMLP, a: Tensor, b: Tensor) -> Tensor:
    """MLP([a, b, a⊙b, a−b]). Weights W on a−b give the same function once taken off a's and added to b's."""
    on_difference = torch.full_like(layer.left.weight, 0.1)
    parts = [layer.left.weight - on_difference, layer.right.weight + on_difference, layer.product.weight]
    weight = torch.cat([*parts, on_difference], 1)
    return layer.rest(weight @ torch.cat([a, b, a * b, a - b]) + layer.left.bias)


def softmax_pool(scores: list[Tensor], values: list[Tensor], width: int) -> Tensor:
    total = sum(score.exp() for score in scores)
    return sum((s.exp() / total * value for s, value in zip(scores, values, strict=True)), torch.zeros(width))


def attention(layer: Attention, query: Tensor, sequence: list[Tensor]) -> Tensor:
    width, heads = len(query) // layer.heads, []
    for start in range(0, len(query), width):
        head = slice(start, start + width)
        scores = [layer.query(query)[head] @ layer.key(each)[head] / math.sqrt(width) for each in sequence]
        heads.append(softmax_pool(scores, [layer.value(each)[head] for each in sequence], width))
    return torch.cat(heads)


def transformer(layer: TransformerLayer, sequence: list[Tensor]) -> list[Tensor]:
    attended = [
        layer.attention_norm(x + layer.output(attention(layer.attention, x, sequence))) for x in sequence
    ]
    return [layer.feed_forward_norm(x + layer.feed_forward(x)) for x in attended]


def local_activation(layer: LocalActivation, query: Tensor, sequence: list[Tensor]) -> Tensor:
    return softmax_pool([cross_mlp(layer.score, query, each) for each in sequence], sequence, len(query))


def input_layer(layer: InputLayer, per_request: list[Tensor], per_candidate: list[Tensor]) -> Tensor:
    """One linear layer over everything, side by side."""
    weight = torch.cat([layer.per_request.weight, layer.per_candidate.weight], 1)
    return weight @ torch.cat([*per_request, *per_candidate]) + layer.per_request.bias


def head(layer: Head, per_request: list[Tensor], per_candidate: list[Tensor]) -> Tensor:
    return layer.rest(input_layer(layer.input, per_request, per_candidate))[0]


@dataclass(frozen=True)
class Sample:
    """One impression, as the papers' models see it."""

    row: int
    column: int
    slots: list[int]  # where the batch holds the clicks
    user: Tensor
    trigger: Tensor
    candidate: Tensor
    clicks: list[Tensor]
    like_trigger: list[bool]  # for each click, whether it shares the trigger's attribute
    like_candidate: list[bool]
    has_trigger: bool


def samples(model: RankingModel, batch: Batch) -> Iterator[Sample]:
    for row, column in batch.candidate_mask.nonzero().tolist():
        trigger, candidate, history = batch.trigger[row], batch.candidates[row, column], batch.history[row]
        slots = [slot for slot, click in enumerate(history) if click[ID] != PADDING]
        attributes = [int(history[slot, ATTRIBUTE]) for slot in slots]
        yield Sample(
            row=row,
            column=column,
            slots=slots,
            user=model.users(batch.user[row]).flatten(),
            trigger=model.items(trigger),
            candidate=model.items(candidate),
            clicks=[model.items(history[slot]) for slot in slots],
            like_trigger=[UNKNOWN != each == int(trigger[ATTRIBUTE]) for each in attributes],
            like_candidate=[UNKNOWN != each == int(candidate[ATTRIBUTE]) for each in attributes],
            has_trigger=bool(trigger[ID] != PADDING),
        )


@torch.no_grad()
def assert_follows(model: RankingModel, equations: Callable[[RankingModel, Batch, Sample], Tensor]) -> None:
    """The model's click logits are what the equations give, for every impression of a varied batch."""
    batch = random_batch(requests=8, candidates=2)
    expected = torch.stack([equations(model, batch, sample) for sample in samples(model, batch)])
    assert_close(model(batch).click[batch.candidate_mask], expected, atol=1e-5, rtol=1e-4)
