"""Retrieval's sequence model: from a request's triggers and clicks to one query among item vectors.

The query is the seeds' attention-weighted mean, as in CORE (Hou et al., 2022), plus a correction. It stays
in the items' own space, so an item that was clicked a few times is already found beside its kind.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import dropout, normalize

from afterclick.models.inputs import AGE_BUCKETS

SCALE = 12.0  # turns cosines into logits
_DROPOUT = 0.3


class QueryEncoder(nn.Module):
    def __init__(self, width: int, clicks: int) -> None:
        super().__init__()
        self.places = nn.Parameter(-0.3 * torch.arange(1.0, clicks + 1))
        self.ages = nn.Parameter(torch.zeros(AGE_BUCKETS))
        self.focus = nn.Linear(width, width, bias=False)
        self.hidden, self.correction = nn.Linear(2 * width, 2 * width), nn.Linear(2 * width, width)
        for weight in self.correction.parameters():
            nn.init.zeros_(weight)

    def forward(self, triggers: Tensor, clicks: Tensor, click_ages: Tensor, mask: Tensor) -> Tensor:
        """R×T×D and R×L×D unit vectors, newest first, to R×D. The R×(T+L) mask tells them from padding."""
        seeds, trigger = torch.cat([triggers, clicks], 1), normalize(triggers.sum(1), dim=-1)
        prior = nn.functional.pad(
            self.places[: clicks.shape[1]] + self.ages[click_ages], (triggers.shape[1], 0)
        )
        logits = 3 * (seeds * self.focus(trigger).unsqueeze(1)).sum(-1) + prior
        attention = logits.masked_fill(~mask, -1e4).softmax(1)
        mean = normalize((attention.unsqueeze(-1) * seeds).sum(1), dim=-1)
        both = dropout(torch.cat([trigger, mean], -1), _DROPOUT, self.training)
        gain = mean.shape[1] ** 0.5  # gives the layers inputs and outputs of the usual size
        correction = self.correction(self.hidden(both * gain).relu()) / gain
        return normalize(both[:, mean.shape[1] :] + correction, dim=-1)
