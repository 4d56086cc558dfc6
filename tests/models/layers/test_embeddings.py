import pytest
import torch

from afterclick.models.inputs import PADDING, UNKNOWN
from afterclick.models.layers.embeddings import FieldEmbedding, ItemEmbedding


def test_fields_do_not_share_rows():
    layer = FieldEmbedding((3, 3), width=2, id_dropout=0.0)
    assert torch.equal(
        layer(torch.tensor([[0, 0], [1, 1], [2, 2]])).transpose(0, 1).flatten(0, 1), layer.table.weight
    )


def test_an_item_is_its_id_beside_the_sum_of_its_attributes():
    layer = ItemEmbedding((4, 4, 4), width=6, id_dropout=0.0)
    rows = layer.fields.table.weight
    assert torch.equal(layer(torch.tensor([3, 2, 1])), torch.cat([rows[3], rows[4 + 2] + rows[8 + 1]]))


def test_training_makes_some_ids_unknown_but_no_attribute_or_padding():
    torch.manual_seed(0)
    layer = FieldEmbedding((5, 5), width=1, id_dropout=0.3)
    layer.table.weight.data = torch.arange(10.0)[:, None] % 5
    items = torch.tensor([[4, 3], [PADDING, PADDING]]).repeat(5000, 1, 1)
    seen = layer(items).squeeze(-1).long()
    assert set(seen[:, 0, 0].tolist()) == {4, UNKNOWN}
    assert (seen[:, 0, 0] == UNKNOWN).float().mean().item() == pytest.approx(0.3, abs=0.02)
    assert torch.equal(seen.flatten(1)[:, 1:], items.flatten(1)[:, 1:])
    assert torch.equal(layer.eval()(items).squeeze(-1).long(), items)
