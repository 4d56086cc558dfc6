"""Each model learns a planted pattern, and a model without its mechanism does not in as many steps.

Every history holds each of four kinds of item once, two of them with a flag, in a random order. So a pooled
history is the same for every user, and only a model that picks out one click can read that click's flag.
"""

from collections.abc import Callable
from dataclasses import replace

import pytest
import torch
from torch import Tensor

from afterclick.models.batch import Batch
from afterclick.models.config import ModelConfig
from afterclick.models.inputs import ATTRIBUTE, ID, RELATION_BUCKETS, UNKNOWN, InputSizes
from afterclick.models.registry import build_model
from tests.support.batches import random_batch

KINDS, MANY = 4, 100
FLAG = 2  # an item's third field
FIRST = UNKNOWN + 1
SIZES = InputSizes(
    item_fields=(FIRST + MANY, FIRST + MANY, FIRST + 2),
    user_fields=(FIRST + MANY, FIRST + 2),
    history=KINDS,
    request_counts=1,
    counts=1,
)
REQUESTS, CANDIDATES = 64, 4
LEARNT, MOST_STEPS = 0.95, 1500  # accuracy on fresh requests


def draw(choices: int, *shape: int) -> Tensor:
    return FIRST + torch.randint(choices, shape)


def items(*shape: int) -> Tensor:
    return torch.stack([torch.full(shape, UNKNOWN), draw(KINDS, *shape), draw(2, *shape)], -1)


def balanced_sequence() -> Tensor:
    kinds, flags = torch.rand(2, REQUESTS, KINDS).argsort(-1)
    return torch.stack([torch.full_like(kinds, UNKNOWN), FIRST + kinds, FIRST + flags % 2], -1)


torch.manual_seed(0)
BLANK = random_batch(REQUESTS, CANDIDATES, SIZES)


def requests() -> Batch:
    return replace(
        BLANK,
        user=torch.stack([torch.full((REQUESTS,), UNKNOWN), draw(2, REQUESTS)], -1),
        trigger=items(REQUESTS),
        history=balanced_sequence(),
        history_triggers=balanced_sequence(),
        history_ages=torch.ones(REQUESTS, KINDS, dtype=torch.long),
        carts=balanced_sequence(),
        candidates=items(REQUESTS, CANDIDATES),
        relations=torch.zeros(REQUESTS, CANDIDATES, KINDS, dtype=torch.int16),
        trigger_relations=torch.zeros(REQUESTS, KINDS, dtype=torch.int16),
    )


def slot_like(queries: Tensor, sequence: Tensor) -> Tensor:
    """For each of R×N items, where the sequence holds its kind."""
    return (queries[:, :, None, ATTRIBUTE] == sequence[:, None, :, ATTRIBUTE]).long().argmax(-1)


def flagged(sequence: Tensor, slots: Tensor) -> Tensor:
    return sequence[..., FLAG].gather(1, slots) == FIRST


def labelled(batch: Batch, clicked: Tensor, purchased: Tensor | None = None) -> Batch:
    clicks = clicked.expand(REQUESTS, CANDIDATES).float()
    return replace(batch, clicked=clicks, purchased=clicks if purchased is None else purchased.float())


def arbitrary_pairs(b: Batch) -> Batch:
    liked = torch.rand(FIRST + MANY, FIRST + MANY, generator=torch.Generator().manual_seed(0)) < 0.5
    b.history[..., ATTRIBUTE] = draw(MANY, REQUESTS, 1)
    b.candidates[..., ATTRIBUTE] = draw(MANY, REQUESTS, CANDIDATES)
    return labelled(b, liked[b.history[:, :1, ATTRIBUTE], b.candidates[..., ATTRIBUTE]])


def latent_factors(b: Batch) -> Batch:
    tastes, traits = torch.randn(2, FIRST + MANY, 5, generator=torch.Generator().manual_seed(0)).sign()
    b.user[:, ID], b.candidates[..., ID] = draw(MANY, REQUESTS), draw(MANY, REQUESTS, CANDIDATES)
    return labelled(b, (tastes[b.user[:, None, ID]] * traits[b.candidates[..., ID]]).sum(-1) > 0)


def flag_of_the_click_like_the_candidate(b: Batch) -> Batch:
    return labelled(b, flagged(b.history, slot_like(b.candidates, b.history)))


def flag_of_the_click_like_the_trigger(b: Batch) -> Batch:
    return labelled(b, flagged(b.history, slot_like(b.trigger[:, None], b.history)))


def the_click_like_the_candidate_is_among_the_latest(b: Batch) -> Batch:
    return labelled(b, slot_like(b.candidates, b.history) >= KINDS / 2)


def flag_of_the_cart_like_the_candidate(b: Batch) -> Batch:
    return labelled(b, flagged(b.carts, slot_like(b.candidates, b.carts)))


def purchases_follow_another_rule(b: Batch) -> Batch:
    clicked = b.candidates[..., FLAG] == FIRST
    return labelled(b, clicked, clicked & (b.candidates[..., ATTRIBUTE] % 2 == b.user[:, 1:] % 2))


def some_users_follow_the_trigger_through_the_history(b: Batch) -> Batch:
    queries = torch.where(b.user[:, 1:, None] == FIRST, b.trigger[:, None], b.candidates)
    return labelled(b, flagged(b.history, slot_like(queries, b.history)))


def some_users_want_the_triggers_kind(b: Batch) -> Batch:
    similar = b.candidates[..., ATTRIBUTE] == b.trigger[:, None, ATTRIBUTE]
    return labelled(
        b, torch.where(b.user[:, 1:] == FIRST, similar, ~similar & (b.candidates[..., FLAG] == FIRST))
    )


def the_click_like_the_trigger_is_fresh(b: Batch) -> Batch:
    b.history_ages[:, : KINDS // 2] = 20
    return labelled(b, b.history_ages.gather(1, slot_like(b.trigger[:, None], b.history)) == 1)


def the_graph_links_a_flagged_click_to_the_candidate(b: Batch) -> Batch:
    linked = torch.randint(KINDS, (REQUESTS, CANDIDATES))
    b.relations.scatter_(2, linked[..., None], 9 * RELATION_BUCKETS**2)
    return labelled(b, flagged(b.history, linked))


def past_clicks_shared_their_triggers_kind(b: Batch) -> Batch:
    loyal = torch.rand(REQUESTS, 1) < 0.5
    return labelled(
        replace(b, history_triggers=torch.where(loyal[..., None], b.history, b.history.roll(1, 1))), loyal
    )


def flag_of_the_click_made_under_a_like_trigger(b: Batch) -> Batch:
    return labelled(b, flagged(b.history, slot_like(b.trigger[:, None], b.history_triggers)))


def learn(label: str, pattern: Callable[[Batch], Batch], steps: int) -> tuple[float, int]:
    """Train on fresh requests until the pattern is learnt. Return the accuracy and the steps taken."""
    torch.manual_seed(0)
    config = ModelConfig(preset="paper", width=16, heads=2, head_layers=(32, 16), alpha=0.02, counts=False)
    config = replace(config, intent_layers=(16,), attention_layers=(16,), click_width=32)
    model = build_model(ModelConfig.named(label, config), SIZES)
    # From the small initial weights that suit real logs, attention takes many more steps to get going.
    torch.nn.init.normal_(model.items.fields.table.weight, std=0.5)
    torch.nn.init.normal_(model.users.table.weight, std=0.5)
    for module in model.modules():
        if isinstance(module, torch.nn.LayerNorm):
            module.reset_parameters()
    optimiser, accuracies = torch.optim.Adam(model.parameters(), 0.005, fused=True), []
    for _ in range(steps):
        batch = pattern(requests())
        prediction = model(batch)
        right = (prediction.click > 0) == batch.clicked
        if prediction.purchase is not None:
            right &= (prediction.purchase > 0) == batch.purchased
        accuracies.append(right.float().mean().item())
        if sum(accuracies[-5:]) / 5 >= LEARNT:
            break
        optimiser.zero_grad()
        prediction.loss(batch).backward()
        for weight in model.parameters():
            weight.grad = weight.grad.to_dense().contiguous()
        optimiser.step()
    return sum(accuracies[-5:]) / 5, len(accuracies)


@pytest.mark.parametrize(
    ("label", "without", "pattern"),
    [
        ("wdl", "mmoe", arbitrary_pairs),
        ("deepfm", "wdl", latent_factors),
        ("din", "wdl", flag_of_the_click_like_the_candidate),
        ("din+trigger", "din", flag_of_the_click_like_the_trigger),
        ("dien", "din", the_click_like_the_candidate_is_among_the_latest),
        ("dmin", "din", the_click_like_the_candidate_is_among_the_latest),
        ("dmt", "din", flag_of_the_cart_like_the_candidate),
        ("dihn", "din", some_users_follow_the_trigger_through_the_history),
        ("dian", "din", some_users_want_the_triggers_kind),
        ("dei2n", "din+trigger", the_click_like_the_trigger_is_fresh),
        ("duin", "duin-liem", the_graph_links_a_flagged_click_to_the_candidate),
        ("duin", "wdl+trigger", flag_of_the_click_like_the_trigger),
        ("wdl+phase1", "wdl+trigger", past_clicks_shared_their_triggers_kind),
        ("wdl+phase2", "din+trigger", flag_of_the_click_made_under_a_like_trigger),
    ],
)
def test_the_mechanism_learns_its_pattern(label, without, pattern):
    accuracy, steps = learn(label, pattern, MOST_STEPS)
    other = learn(without, pattern, steps)[0]
    assert accuracy >= LEARNT
    assert other < LEARNT - 0.05


@pytest.mark.parametrize("label", ["mmoe", "dmt"])
def test_purchases_are_learnt_apart_from_clicks(label):
    assert learn(label, purchases_follow_another_rule, MOST_STEPS)[0] >= LEARNT
