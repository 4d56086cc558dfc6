from dataclasses import replace

import torch
from torch.testing import assert_close

from afterclick.models.inputs import ID, PADDING
from tests.support import literal
from tests.support.batches import random_batch
from tests.support.networks import lively_model


def test_the_split_input_layer_is_one_linear_layer_over_all_its_inputs():
    model, batch = lively_model("wdl+trigger+dpsa"), random_batch()
    layer, x, own = model.head.input, model.embed(batch), torch.randn(12, model.width)
    paired = batch.history_triggers[..., ID] != PADDING
    signal, attended = layer.dpsa(x.trigger, x.history, x.history_triggers, paired, x.candidates)
    outputs = layer(x, [own], [])
    for row, column in batch.candidate_mask.nonzero().tolist():
        request = [own[row], x.user[row], x.trigger[row], batch.request_counts[row], signal[row]]
        candidate = [each[row, column] for each in (x.candidates, batch.counts, attended)]
        assert_close(outputs[row, column], literal.input_layer(layer, request, candidate))


def test_dpsa_reads_only_clicks_that_had_a_trigger():
    model, batch = lively_model("wdl+dpsa"), random_batch()
    unpaired = (batch.history_triggers[..., :1] == PADDING) & (batch.history != PADDING)
    changed = replace(batch, history=batch.history.masked_fill(unpaired, 2))
    assert not torch.equal(changed.history, batch.history)
    own = torch.zeros(12, model.width)
    assert_close(*(model.head(model.embed(each), per_request=[own]) for each in (batch, changed)))


def test_each_task_mixes_the_experts_through_its_own_gate():
    model, batch = lively_model("mmoe+dpsa"), random_batch()
    head, x, own = model.head, model.embed(batch), torch.randn(12, model.width)
    *experts, gates = head.input(x, [own], [])[0, 0].split(model.config.head_layers[0])
    for logits, tower, gate in zip(head(x, per_request=[own]), head.towers, gates.chunk(2), strict=True):
        mixture = literal.softmax_pool(
            list(gate), [head.activation(each) for each in experts], len(experts[0])
        )
        assert_close(logits[0, 0], tower(mixture)[0])
