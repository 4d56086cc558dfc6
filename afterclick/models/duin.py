"""Deep Uncertainty Intent Network, from "Modeling User Intent Beyond Trigger: Incorporating Uncertainty for
Trigger-Induced Recommendation" (Ma et al.).
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import pad, softplus

from afterclick.models.base import Embedded, Prediction, RankingModel
from afterclick.models.config import Hyperparameters, ModelConfig
from afterclick.models.head import Head
from afterclick.models.inputs import AGE_BUCKETS, RELATION_BUCKETS, InputSizes
from afterclick.models.layers.attention import Attention, TransformerLayer
from afterclick.models.layers.embeddings import embedding_table
from afterclick.models.layers.masking import average, later_count
from afterclick.models.layers.mlp import CrossMLP, mlp
from afterclick.models.losses.contrastive import contrastive_loss


class ExplicitIntent(nn.Module):
    """EIEM, equations 2 to 6: what the trigger and the clicks that share its attribute say the user wants."""

    def __init__(self, hparams: Hyperparameters, *, ssl: bool) -> None:
        super().__init__()
        self.hparams = hparams
        self.ssl = ssl and hparams.alpha > 0
        self.encoder = TransformerLayer(hparams)
        self.interaction = CrossMLP(hparams.width, hparams.intent_layers)

    def forward(self, x: Embedded) -> tuple[Tensor, Tensor, Tensor | float]:
        """H_ei (R×D), H_i for each candidate, and the weighted contrastive loss."""
        matching = x.matching_mask
        clicks = (matching & (later_count(matching) < self.hparams.explicit_length)).unsqueeze(1)
        loss: Tensor | float = 0.0
        if self.training and self.ssl:
            kept = clicks & (torch.rand(clicks.shape, device=clicks.device) >= self.hparams.gamma)
            views = self.encode(x, torch.cat([clicks, kept], 1))
            intent = views[:, :1]
            loss = self.hparams.alpha * contrastive_loss(views, x.batch.has_trigger, self.hparams.tau)
        else:
            intent = self.encode(x, clicks)
        return intent.squeeze(1), self.interaction(intent, x.candidates).relu(), loss

    def encode(self, x: Embedded, views: Tensor) -> Tensor:
        """R×V×L masks of clicks to R×V×D. Only the trigger's slot is read, so only it is computed."""
        trigger = x.trigger.unsqueeze(1)
        encoded: Tensor = self.encoder(
            trigger, torch.cat([trigger, x.history], 1), pad(views, (1, 0), value=True)
        )
        return encoded


class RelationGate(nn.Module):
    """Π, equation 10. There are only 16³ relation codes, so it is computed for each and looked up."""

    WIDTH, HIDDEN = 8, 32

    def __init__(self) -> None:
        super().__init__()
        self.buckets = nn.Parameter(torch.randn(3, RELATION_BUCKETS, self.WIDTH))
        self.hidden = nn.Linear(3 * self.WIDTH, self.HIDDEN)
        self.output = nn.Linear(self.HIDDEN, 1)

    def forward(self, *codes: Tensor) -> list[Tensor]:
        # The first layer reads each relation before they are broadcast against each other.
        weights = torch.stack(self.hidden.weight.chunk(3, 1))
        transition, complementary, popularity = self.buckets @ weights.mT
        hidden = transition[:, None, None] + (complementary[:, None] + (popularity + self.hidden.bias))
        gates = self.output(hidden.relu()).sigmoid().flatten()
        return [gates.gather(0, each.flatten().long()).view(each.shape) for each in codes]


class LatentIntent(nn.Module):
    """LIEM, equations 11 and 12: attention over clicks, gated by how the graph links each to the query."""

    def __init__(self, hparams: Hyperparameters, *, gated: bool) -> None:
        super().__init__()
        self.ages = embedding_table(AGE_BUCKETS, hparams.width)
        self.refine = TransformerLayer(hparams)
        self.gate = RelationGate() if gated else None
        self.by_trigger = Attention(hparams.width, hparams.heads)
        self.by_candidate = Attention(hparams.width, hparams.heads)

    def forward(self, x: Embedded) -> tuple[Tensor, Tensor]:
        """H_tr (R×D) and H_ta (R×N×D)."""
        mask = x.history_mask.unsqueeze(1)
        clicks = x.history + self.ages(x.batch.history_ages)
        refined = self.refine(clicks, clicks, mask)
        trigger_gate = candidate_gate = None
        if self.gate:
            codes = x.batch.trigger_relations.unsqueeze(1), x.batch.relations
            trigger_gate, candidate_gate = self.gate(*codes)
        return (
            self.by_trigger(x.trigger.unsqueeze(1), refined, mask, trigger_gate).squeeze(1),
            self.by_candidate(x.candidates, refined, mask, candidate_gate),
        )


class IntentUncertainty(nn.Module):
    """IUMM, equations 13 to 15: the intent's intensity, a Gaussian's sample in training, else its mean."""

    def __init__(self, width: int, hparams: Hyperparameters, *, static: bool) -> None:
        super().__init__()
        self.mean = mlp(width, hparams.intent_layers, 1)
        self.variance = None if static else mlp(width, hparams.intent_layers, 1)

    def forward(self, x: Embedded) -> tuple[Tensor, dict[str, Tensor]]:
        """z (R), and the mean variance, which no loss term keeps from collapsing."""
        inputs, has_trigger = torch.cat([x.trigger, x.user], -1), x.batch.has_trigger
        logit, diagnostics = self.mean(inputs).squeeze(-1), {}
        if self.training and self.variance:
            variance = softplus(self.variance(inputs).squeeze(-1))
            logit = logit + (variance + 1e-6).sqrt() * torch.randn_like(logit)
            diagnostics["intent_variance"] = average(variance.detach(), has_trigger)
        return logit.sigmoid() * has_trigger, diagnostics


class DUIN(RankingModel):
    exportable = True

    def __init__(self, config: ModelConfig, sizes: InputSizes) -> None:
        super().__init__(config, sizes)
        hparams, width = self.hyperparameters, self.width
        self.eiem = ExplicitIntent(hparams, ssl=config.ssl) if config.eiem else None
        self.liem = LatentIntent(hparams, gated=config.liem)
        self.iumm = None
        if config.iumm:
            self.iumm = IntentUncertainty(width + self.user_width, hparams, static=config.static_intensity)
        self.head = Head(
            self,
            request_width=width + config.eiem * width,
            candidate_width=width + config.eiem * hparams.intent_layers[-1],
        )

    def predict(self, x: Embedded) -> Prediction:
        by_trigger, by_candidate = self.liem(x)
        intensity, diagnostics, loss = None, {}, 0.0
        if self.iumm:  # equation 16
            intensity, diagnostics = self.iumm(x)
            by_trigger = by_trigger * intensity[:, None]
            by_candidate = by_candidate * (1 - intensity[:, None, None])
        per_request, per_candidate = [by_trigger], [by_candidate]
        if self.eiem:
            intent, interaction, loss = self.eiem(x)
            per_request.append(intent)
            per_candidate.append(interaction)
        return Prediction(
            click=self.head(x, per_request=per_request, per_candidate=per_candidate),
            auxiliary_loss=loss,
            intensity=intensity,
            diagnostics=diagnostics,
        )
