"""DUIN's contrastive loss, equation 5.

The paper counts 2B−1 negatives, but a batch of B offers 2B−2, which is what we use, in both directions.
"""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, normalize

from afterclick.models.layers.masking import EXCLUDED, average

# The paper's batch size. Larger batches are cut into groups, so the cost stays linear in the requests.
GROUP = 256


def contrastive_loss(views: Tensor, present: Tensor, temperature: float) -> Tensor:
    """Pull each request's two views (R×2×D) together, and away from those of the other requests.

    Only the requests marked in `present` (R) take part. One alone has no negatives, and a loss of zero.
    """
    groups = zip(normalize(views.float(), dim=-1).split(GROUP), present.split(GROUP), strict=True)
    return average(torch.cat([_losses(*group, temperature) for group in groups]), present)


def _losses(views: Tensor, present: Tensor, temperature: float) -> Tensor:
    flat = views.flatten(0, 1)
    excluded = EXCLUDED * ~present.repeat_interleave(2)
    similarity = torch.addmm(excluded, flat, flat.T, alpha=1 / temperature)
    similarity.diagonal().fill_(EXCLUDED)
    partner = torch.arange(len(flat), device=flat.device) ^ 1
    return cross_entropy(similarity, partner, reduction="none").view(-1, 2).mean(1)
