"""Random batches for testing models without a log."""

from dataclasses import replace

import torch
from torch import Tensor

from afterclick.models.batch import Batch
from afterclick.models.inputs import AGE_BUCKETS, ID, PADDING, RELATION_BUCKETS, UNKNOWN, InputSizes

SIZES = InputSizes(item_fields=(30, 6, 5), user_fields=(20, 4), history=6, request_counts=3, counts=5)


def random_indices(vocabularies: tuple[int, ...], *shape: int) -> Tensor:
    return torch.stack([torch.randint(UNKNOWN, size, shape) for size in vocabularies], -1)


def random_batch(requests: int = 12, candidates: int = 4, sizes: InputSizes = SIZES) -> Batch:
    """Histories of every length from full to empty, lists of uneven length, and some triggers missing."""
    length = sizes.history
    row = torch.arange(requests)[:, None]
    clicks = torch.arange(length) >= row % (length + 1)
    shown = torch.arange(candidates) < candidates - row % candidates
    has_trigger = row[:, 0] % 4 != 3

    def items(mask: Tensor) -> Tensor:
        return random_indices(sizes.item_fields, *mask.shape) * mask.unsqueeze(-1)

    def relations(mask: Tensor) -> Tensor:
        return torch.randint(RELATION_BUCKETS**3, mask.shape, dtype=torch.int16) * mask

    clicked = (torch.rand(requests, candidates) < 0.4) & shown
    return Batch(
        user=random_indices(sizes.user_fields, requests),
        trigger=items(has_trigger),
        history=items(clicks),
        history_triggers=items(clicks & (torch.rand(requests, length) < 0.8)),
        history_ages=torch.randint(1, AGE_BUCKETS, (requests, length)) * clicks,
        carts=items(torch.arange(3) >= row % 4),
        purchases=items(torch.arange(3) >= row % 5),
        candidates=items(shown),
        trigger_relations=relations(clicks & has_trigger[:, None]),
        relations=relations(shown[:, :, None] & clicks[:, None]),
        request_counts=torch.rand(requests, sizes.request_counts),
        counts=torch.rand(requests, candidates, sizes.counts),
        clicked=clicked.float(),
        purchased=(clicked & (torch.rand(requests, candidates) < 0.5)).float(),
    )


def take_requests(batch: Batch, rows: Tensor | slice) -> Batch:
    return batch.map(lambda values: values[rows])


def take_candidates(batch: Batch, columns: Tensor | slice) -> Batch:
    names = ("candidates", "relations", "counts", "clicked", "purchased")
    return replace(batch, **{name: getattr(batch, name)[:, columns] for name in names})


def without_padding(batch: Batch) -> Batch:
    """A batch of one request, with each sequence cut to its real length (or one slot, if it is empty)."""

    def real(items: Tensor) -> slice:
        return slice(-max(1, int((items[..., ID] != PADDING).sum())), None)

    clicks = real(batch.history)
    aligned = ("history", "history_triggers", "history_ages", "trigger_relations")
    return replace(
        take_candidates(replace(batch, relations=batch.relations[..., clicks]), batch.candidate_mask[0]),
        **{name: getattr(batch, name)[:, clicks] for name in aligned},
        carts=batch.carts[:, real(batch.carts)],
        purchases=batch.purchases[:, real(batch.purchases)],
    )
