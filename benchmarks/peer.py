"""The peer: torch-rechub's DIN, given the trigger, with our vocabularies, widths, history and head."""

import torch
from torch import Tensor, nn
from torch_rechub.basic.features import SequenceFeature, SparseFeature
from torch_rechub.models.ranking import DIN

from afterclick.models.base import RankingModel
from afterclick.models.batch import Batch

_FIELDS = ("item", "category")


def peer_of(ours: RankingModel) -> nn.Module:
    width, sizes = ours.width // len(_FIELDS), dict(zip(_FIELDS, ours.sizes.item_fields, strict=False))
    triggers = [
        SparseFeature(f"trigger_{name}", size, width, shared_with=name) for name, size in sizes.items()
    ]
    return DIN(  # type: ignore[no-any-return]
        [SparseFeature("user", ours.sizes.user_fields[0], width), *triggers],
        [
            SequenceFeature(f"past_{n}", size, width, pooling="concat", shared_with=n)
            for n, size in sizes.items()
        ],
        [SparseFeature(name, size, width) for name, size in sizes.items()],
        {"dims": list(ours.hyperparameters.head_layers)},
        {"dims": [36]},  # its default
    )


def rows_of(batch: Batch, history: int) -> dict[str, Tensor]:
    """Our requests as the peer's rows, one for each candidate."""
    request, slot = batch.candidate_mask.nonzero(as_tuple=True)
    past = torch.nn.functional.pad(batch.history, (0, 0, history - batch.history.shape[1], 0))
    rows = {"user": batch.user[request, 0], "label": batch.clicked[request, slot]}
    for field, name in enumerate(_FIELDS):
        rows[name] = batch.candidates[request, slot, field]
        rows[f"trigger_{name}"] = batch.trigger[request, field]
        rows[f"past_{name}"] = past[request, :, field]
    return rows
