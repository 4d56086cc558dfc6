from itertools import compress

import pytest
import torch
from torch.nn.functional import softplus
from torch.testing import assert_close

from afterclick.models.losses.contrastive import contrastive_loss
from tests.support import literal
from tests.support.batches import random_batch, take_requests
from tests.support.networks import lively_model


def relevance(liem, code):
    """Equation 10."""
    if liem.gate is None:
        return 1.0
    buckets = int(code) // 256, int(code) // 16 % 16, int(code) % 16
    embedded = [table[bucket] for table, bucket in zip(liem.gate.buckets, buckets, strict=True)]
    return liem.gate.output(liem.gate.hidden(torch.cat(embedded)).relu()).sigmoid()


def duin(model, batch, s):
    liem, eiem = model.liem, model.eiem
    ages = [liem.ages(batch.history_ages[s.row, slot]) for slot in s.slots]
    refined = literal.transformer(
        liem.refine, [click + age for click, age in zip(s.clicks, ages, strict=True)]
    )

    def latent(layer, query, codes):  # equations 11 and 12
        gated = [relevance(liem, codes[slot]) * each for slot, each in zip(s.slots, refined, strict=True)]
        return literal.attention(layer, query, gated)

    h_tr = latent(liem.by_trigger, s.trigger, batch.trigger_relations[s.row])
    h_ta = latent(liem.by_candidate, s.candidate, batch.relations[s.row, s.column])
    if model.iumm:  # equations 14 and 16
        z = model.iumm.mean(torch.cat([s.trigger, s.user])).sigmoid() if s.has_trigger else 0
        h_tr, h_ta = z * h_tr, (1 - z) * h_ta
    if not eiem:
        return literal.head(model.head, [h_tr, s.user], [h_ta, s.candidate])
    explicit = list(compress(s.clicks, s.like_trigger))[-model.config.explicit_length :]  # equation 2
    h_ei = literal.transformer(eiem.encoder, [s.trigger, *explicit])[0]
    h_i = literal.cross_mlp(eiem.interaction, h_ei, s.candidate).relu()  # equation 6
    return literal.head(model.head, [h_tr, h_ei, s.user], [h_ta, h_i, s.candidate])


@pytest.mark.parametrize("variant", ["", "-eiem", "-liem", "-iumm"])
@pytest.mark.parametrize(("explicit_length", "heads"), [(1, 1), (10, 1), (10, 4)])
def test_it_follows_the_papers_equations(variant, explicit_length, heads):
    literal.assert_follows(
        lively_model(f"duin-counts{variant}", explicit_length=explicit_length, heads=heads), duin
    )


def test_only_the_newest_matching_clicks_enter_the_explicit_sequence():
    model, batch = lively_model("duin", explicit_length=2), random_batch(requests=1)
    batch.trigger[0, 1] = 3
    batch.history[0, :, 1] = torch.tensor([3, 3, 2, 3, 1, 3])
    x = model.embed(batch)
    expected = literal.transformer(model.eiem.encoder, [x.trigger[0], x.history[0, 3], x.history[0, 5]])[0]
    assert_close(model.eiem(x)[0][0], expected)


def test_training_draws_the_intensity_from_its_gaussian():
    model = lively_model("duin")
    x = model.embed(take_requests(random_batch(), torch.zeros(20_000, dtype=torch.long)))
    intensity, diagnostics = model.iumm.train()(x)
    inputs = torch.cat([x.trigger[0], x.user[0]])
    variance = softplus(model.iumm.variance(inputs))[0]
    assert_close(intensity.logit().mean(), model.iumm.mean(inputs)[0], atol=0.02, rtol=0)
    assert_close(intensity.logit().var(), variance, atol=0, rtol=0.04)
    assert_close(diagnostics["intent_variance"], variance)


def test_static_intensity_trains_on_the_mean():
    model, batch = lively_model("duin+sii", id_dropout=0.0), random_batch()
    assert_close(model.train()(batch).intensity, model.eval()(batch).intensity)


@pytest.mark.parametrize("gamma", [0.0, 1.0])
def test_gamma_drops_clicks_but_never_the_trigger_from_the_second_view(gamma):
    model, batch = lively_model("duin", gamma=gamma, alpha=0.3, tau=0.7, id_dropout=0.0), random_batch()
    x = model.embed(batch)
    whole = model.eiem(x)[0]
    trigger_alone = torch.stack([literal.transformer(model.eiem.encoder, [each])[0] for each in x.trigger])
    views = torch.stack([whole, trigger_alone if gamma else whole], 1)
    assert_close(model.train()(batch).auxiliary_loss, 0.3 * contrastive_loss(views, batch.has_trigger, 0.7))


@pytest.mark.parametrize("label", ["duin-ssl", "duin-eiem"])
def test_ablations_without_a_contrastive_loss(label):
    assert lively_model(label).train()(random_batch()).auxiliary_loss == 0
