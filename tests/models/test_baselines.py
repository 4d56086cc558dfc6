"""Each baseline against its equations, worked through for one impression at a time."""

from dataclasses import replace
from itertools import combinations, compress

import pytest
import torch
from torch.testing import assert_close

from afterclick.models.dian import mix_logits
from afterclick.models.dien import WeightedGRU
from afterclick.models.inputs import ATTRIBUTE, ID, PADDING
from afterclick.models.losses.intent import intent_loss
from tests.support import literal
from tests.support.batches import random_batch, take_candidates
from tests.support.networks import lively_model


def total(vectors, model):
    return sum(vectors, torch.zeros(model.width))


def mean(vectors, model):
    return total(vectors, model) / max(1, len(vectors))


def first_order(model, batch, s):
    weights = model.first_order
    return weights.users(batch.user[s.row]).sum() + weights.items(batch.candidates[s.row, s.column]).sum()


def placed(positions, sequence):
    return [each + positions.table[len(sequence) - 1 - index] for index, each in enumerate(sequence)]


def gru(layer, sequence, weights, model):
    states = [torch.zeros(model.width)]
    for x, weight in zip(sequence, weights, strict=True):
        x_reset, x_update, x_new = layer.from_input(x).chunk(3)
        s_reset, s_update, s_new = layer.from_state(states[-1]).chunk(3)
        update = weight * (x_update + s_update).sigmoid()
        states.append(
            (1 - update) * states[-1] + update * (x_new + (x_reset + s_reset).sigmoid() * s_new).tanh()
        )
    return states


def mixture_of_experts(head, per_request, per_candidate):
    experts, gates = literal.input_layer(head.input, per_request, per_candidate).split(head.widths)
    return head.towers[0](gates[:4].softmax(0) @ head.activation(experts).view(4, -1))[0]


def wdl(model, batch, s):
    table = model.crosses.weight.view(model.sizes.item_fields[ATTRIBUTE], -1)
    crosses = table[batch.candidates[s.row, s.column, ATTRIBUTE], batch.history[s.row, s.slots, ATTRIBUTE]]
    deep = literal.head(model.head, [total(s.clicks, model), s.user, s.trigger], [s.candidate])
    return first_order(model, batch, s) + crosses.sum() + deep


def deepfm(model, batch, s):
    history = mean(s.clicks, model)
    fields = [*s.user.chunk(2), *s.candidate.chunk(2), sum(history.chunk(2)), sum(s.trigger.chunk(2))]
    deep = literal.head(model.head, [history, s.user, s.trigger], [s.candidate])
    return first_order(model, batch, s) + sum(a @ b for a, b in combinations(fields, 2)) + deep


def two_branches(model, s, branch):
    per_request = [branch(model.by_trigger, s.trigger), s.user, s.trigger]
    return literal.head(model.head, per_request, [branch(model.by_candidate, s.candidate), s.candidate])


def din(model, batch, s):
    return two_branches(model, s, lambda layer, query: literal.local_activation(layer, query, s.clicks))


def dien(model, batch, s):
    interests = gru(model.extractor, s.clicks, [1] * len(s.clicks), model)[1:]

    def evolve(layer, query):
        scores = torch.tensor([literal.cross_mlp(layer.attention.score, query, each) for each in interests])
        return gru(layer.gru, interests, scores.softmax(0), model)[-1]

    return two_branches(model, s, evolve)


def dmin(model, batch, s):
    refined = [literal.transformer(model.refiner, s.clicks[: end + 1])[-1] for end in range(len(s.clicks))]
    heads = [literal.attention(model.extractor, each, refined).chunk(4) for each in refined]
    interests = [
        placed(
            model.positions, [each + widen(head[index]) for each, head in zip(refined, heads, strict=True)]
        )
        for index, widen in enumerate(model.widen)
    ]

    def pool(layer, query):
        pools = zip(layer.pools, interests, strict=True)
        return torch.cat([literal.local_activation(each, query, interest) for each, interest in pools])

    return two_branches(model, s, pool)


def mmoe(model, batch, s):
    return mixture_of_experts(model.head, [mean(s.clicks, model), s.user, s.trigger], [s.candidate])


def dmt(model, batch, s):
    def decode(layer, items, query):
        sequence = [model.items(item) for item in items[s.row] if item[ID] != PADDING]
        if not sequence:
            return torch.zeros(model.width)
        encoded, decoder = (
            literal.transformer(layer.encoder, placed(layer.positions, sequence)),
            layer.decoder,
        )
        attended = decoder.attention_norm(
            query + decoder.output(literal.attention(decoder.attention, query, encoded))
        )
        return decoder.feed_forward_norm(attended + decoder.feed_forward(attended))

    behaviours = list(zip(model.transformers, (batch.history, batch.carts, batch.purchases), strict=True))
    by_trigger, by_candidate = (
        [decode(*each, query) for each in behaviours] for query in (s.trigger, s.candidate)
    )
    return mixture_of_experts(model.head, [*by_trigger, s.user, s.trigger], [*by_candidate, s.candidate])


def dihn(model, batch, s):
    evidence = [s.user, s.trigger, literal.local_activation(model.by_trigger, s.trigger, s.clicks)]
    gate = model.intent(torch.cat(evidence)).sigmoid()
    fused = gate * s.trigger + (1 - gate) * s.candidate
    soft = literal.attention(model.by_fused, fused, literal.transformer(model.refine, s.clicks))
    hard = mean(literal.transformer(model.refine_matching, list(compress(s.clicks, s.like_trigger))), model)
    return literal.head(model.head, [s.trigger, hard, s.user], [soft, s.candidate])


def dian(model, batch, s):
    def interests(layer, query, alike):
        filtered = literal.attention(layer.filtered, query, list(compress(s.clicks, alike)))
        return [literal.attention(layer.recent, query, s.clicks), filtered]

    aware = literal.head(
        model.aware,
        [s.trigger, *interests(model.aware_by_trigger, s.trigger, s.like_trigger), s.user],
        [*interests(model.aware_by_candidate, s.candidate, s.like_candidate), s.candidate],
    )
    free_interests = interests(model.free_by_candidate, s.candidate, s.like_candidate)
    free = literal.head(model.free, [s.user], [*free_interests, s.candidate])
    p = model.intent(torch.cat([s.user, s.trigger, mean(s.clicks, model)]))[0].sigmoid()
    return (p * aware.sigmoid() + (1 - p) * free.sigmoid()).logit()


def dei2n(model, batch, s):
    evidence = torch.cat([s.user, s.trigger, total(compress(s.clicks, s.like_trigger), model)])
    p = model.instant_interest(evidence).sigmoid() if s.has_trigger else 0
    ages = model.ages(batch.history_ages[s.row, s.slots])
    aged = [click + age for click, age in zip(s.clicks, ages, strict=True)]
    refined = literal.transformer(model.refine, aged)
    by_trigger = literal.attention(model.by_trigger, s.trigger, refined)
    soft = p * by_trigger + (1 - p) * literal.attention(model.by_candidate, s.candidate, refined)
    hard = literal.attention(model.over_matching, s.candidate, list(compress(aged, s.like_trigger)))
    interaction = literal.cross_mlp(model.interaction, s.trigger, s.candidate).relu()
    return literal.head(model.head, [s.user], [soft, hard, interaction, s.candidate])


@pytest.mark.parametrize("equations", [wdl, deepfm, din, dien, dmin, mmoe, dmt, dihn, dian, dei2n])
def test_a_baseline_follows_its_equations(equations):
    literal.assert_follows(lively_model(f"{equations.__name__}+trigger-counts"), equations)


def test_with_weights_of_one_the_gru_is_pytorchs():
    torch.manual_seed(0)
    ours, theirs, sequence = WeightedGRU(4), torch.nn.GRU(4, 4, batch_first=True), torch.randn(2, 5, 4)
    flip = torch.tensor([1.0, -1.0, 1.0]).repeat_interleave(4)  # PyTorch's update gate weighs the old state
    for side, layer in {"ih": ours.from_input, "hh": ours.from_state}.items():
        getattr(theirs, f"weight_{side}_l0").data = layer.weight.data * flip[:, None]
        getattr(theirs, f"bias_{side}_l0").data = layer.bias.data * flip
    assert_close(torch.cat(ours(sequence, torch.ones(2, 1, 5)), 1), theirs(sequence)[0])


@pytest.mark.parametrize("name", ["dien", "dmin"])
def test_the_next_click_loss_is_added_in_training_only(name):
    model, batch = lively_model(name), random_batch()
    assert model(batch).auxiliary_loss == 0
    assert model.train()(batch).auxiliary_loss > 0


@pytest.mark.parametrize(("name", "weight"), [("dihn", 1.0), ("dian", 0.1)])
def test_the_intent_loss_has_its_published_weight(name, weight):
    model, batch = lively_model(name, id_dropout=0.0).train(), random_batch(requests=3)
    prediction = model(batch)
    assert_close(prediction.auxiliary_loss, weight * intent_loss(prediction.intensity.logit(), batch))


def test_dians_mixture_stays_finite_when_a_tower_is_certain():
    extremes = torch.tensor([-200.0, 200.0])
    assert_close(mix_logits(torch.zeros(2), extremes, extremes), extremes)


def test_dmts_display_bias_sees_the_neighbours_in_training_and_shifts_no_average():
    model, batch = lively_model("dmt", dropout=0.0, id_dropout=0.0), random_batch()
    bias = model.train()(batch).click - model.eval()(batch).click
    assert_close(bias[batch.candidate_mask].mean(), torch.tensor(0.0))
    crowded = replace(batch, candidates=take_candidates(batch, torch.tensor([0, 0, 0, 0])).candidates)
    assert not torch.allclose(model.train()(crowded).click[:, 0], model(batch).click[:, 0])
