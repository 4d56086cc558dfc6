"""Training the sequence model with a sampled softmax, from nothing or on from earlier weights."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, normalize, softplus

from afterclick.features.catalogue import RESERVED_ROWS
from afterclick.features.native.compiled import Array
from afterclick.models.next_item import SCALE, QueryEncoder
from afterclick.retrieval.config import RetrievalConfig
from afterclick.retrieval.examples import Examples
from afterclick.retrieval.neighbours import Matrix, scaled
from afterclick.retrieval.seeds import SEED_CLICKS, Seeds
from afterclick.retrieval.source import Weights
from afterclick.retrieval.vectors import unit

_BATCH, _SMALLEST_BATCH, _STEPS_PER_EPOCH = 1024, 128, 150
_NEGATIVES = 512
_ITEM_RATE, _ENCODER_RATE = 0.018, 0.003
_LENGTH = 0.9  # of a vector before it is normalised, which sets how far a step turns it
_DECAY = 0.98  # of an item's running mean of squared gradients
_SMOOTHINGS = 4


def load_encoder(weights: Weights) -> QueryEncoder:
    encoder = QueryEncoder(weights["vectors"].shape[1], SEED_CLICKS)
    encoder.load_state_dict({name: torch.tensor(weights[f"encoder.{name}"]) for name in encoder.state_dict()})
    return encoder


def encode(encoder: QueryEncoder, vectors: Tensor, seeds: Seeds) -> Tensor:
    """The seeds are numbers of these vectors, of which the first is zero."""
    # Places that are empty in every request would only cost time.
    triggers, clicks = (int(np.flatnonzero(each.any(0)).max(initial=0)) + 1 for each in seeds[:2])
    numbers = np.concatenate([seeds.triggers[:, :triggers], seeds.clicks[:, :clicks]], axis=1)
    items = torch.from_numpy(numbers).to(vectors.device)
    ages = torch.from_numpy(seeds.click_ages[:, :clicks].astype(np.int64)).to(vectors.device)
    queries: Tensor = encoder(*embedding(items, vectors).split([triggers, clicks], 1), ages, items > 0)
    return queries


def train_sequence_model(
    examples: Examples, earlier: Weights, config: RetrievalConfig, seed: int, device: torch.device
) -> Weights:
    random = np.random.default_rng([seed, len(examples)])
    torch.manual_seed(int(random.integers(2**63)))
    seeds, targets = _pairs(examples, config.epochs, random)
    kept = earlier.get("rows", np.zeros(1, np.int32))
    is_used = np.zeros(examples.items, bool)
    for each in (kept, targets, seeds.triggers, seeds.clicks):
        is_used[each] = True
    is_used[1:RESERVED_ROWS] = False
    rows, numbers = np.flatnonzero(is_used), (np.cumsum(is_used) - 1) * is_used
    numbers = numbers.astype(np.int32)
    seeds, targets = Seeds(numbers[seeds.triggers], numbers[seeds.clicks], seeds.click_ages), numbers[targets]

    vectors = unit(random.standard_normal((len(rows), config.width), np.float32))
    vectors[numbers[kept]] = earlier.get("vectors", 0)
    vectors = _with_new_ones_placed(vectors, numbers[kept], seeds, targets)
    encoder = load_encoder(earlier) if earlier else QueryEncoder(config.width, SEED_CLICKS)
    table = torch.from_numpy(vectors * _LENGTH).to(device)
    batch = int(np.clip(len(targets) // (config.epochs * _STEPS_PER_EPOCH), _SMALLEST_BATCH, _BATCH))
    _descend(encoder.to(device), table, seeds, targets, batch, random)
    learnt = {f"encoder.{name}": weight.cpu().numpy() for name, weight in encoder.state_dict().items()}
    return learnt | {"rows": rows.astype(np.int32), "vectors": unit(table.cpu().numpy())}


def _pairs(examples: Examples, epochs: int, random: np.random.Generator) -> tuple[Seeds, Array]:
    """Seeds and a target, for all the epochs. Each has the new examples, and as many of the earlier ones."""
    new = np.arange(examples.new_from, len(examples))
    all_seeds, all_targets = [], []
    for _ in range(epochs):
        chosen = np.concatenate([new, random.permutation(examples.new_from)[: len(new)]])
        draw = examples.drawn(random.permutation(examples.repeated(chosen)), 1, random)
        is_useful = draw.seeds.has_any
        all_seeds.append(draw.seeds.take(is_useful))
        all_targets.append(draw.targets[draw.offsets[:-1]][is_useful])
    return Seeds(*map(np.concatenate, zip(*all_seeds, strict=True))), np.concatenate(all_targets)


def _with_new_ones_placed(vectors: Array, placed: Array, seeds: Seeds, targets: Array) -> Array:
    """Move each new item to the mean of those that it comes with, which saves about half of the training."""
    sources = np.column_stack([seeds.triggers[:, 0], seeds.clicks[:, :2]])
    pair, place = np.nonzero(sources)
    links = Matrix(
        (np.ones(len(pair), np.float32), (sources[pair, place], targets[pair])), (len(vectors),) * 2
    )
    links += links.T
    damping = (links.sum(1) + 10) ** -0.5
    links, fixed = scaled(links, damping, damping), vectors[placed]
    for _ in range(_SMOOTHINGS):
        vectors = links @ vectors
        vectors = unit(vectors - vectors.mean(0))
        vectors[placed] = fixed
    # Items that only come with each other would be alike in every way.
    noise = np.random.default_rng(0).standard_normal(vectors.shape, np.float32)
    vectors = unit(vectors + unit(noise) / 2)
    vectors[placed] = fixed
    return vectors


def _descend(
    encoder: QueryEncoder,
    table: Tensor,
    seeds: Seeds,
    targets: Array,
    batch: int,
    random: np.random.Generator,
) -> None:
    """Adam for the encoder, and RMSProp by rows for the items that a step touches."""
    steps, device = len(targets) // batch, table.device
    if not steps:
        return
    chances = np.sqrt(np.bincount(targets, minlength=len(table)) + 0.5)
    chances[0] = 0
    chances /= chances.sum()
    negatives = random.choice(len(table), (steps, min(_NEGATIVES, len(table))), p=chances)
    log_expected = torch.tensor(
        np.log(chances * negatives.shape[1] + 1e-12), dtype=table.dtype, device=device
    )
    optimiser = torch.optim.Adam(encoder.parameters(), fused=True)
    squares, touches = table.new_zeros(len(table)), table.new_zeros(len(table))
    local = np.zeros(len(table), np.int64)
    for step in range(steps):
        some = slice(step * batch, (step + 1) * batch)
        own, wanted, others = seeds.take(some), targets[some], negatives[step]
        touched = np.unique(np.concatenate([[0], own.triggers.ravel(), own.clicks.ravel(), wanted, others]))
        local[touched] = np.arange(len(touched))
        rows = torch.from_numpy(touched).to(device)
        raw = table[rows].requires_grad_()
        vectors = normalize(raw, dim=-1)
        queries = SCALE * encode(
            encoder, vectors, Seeds(local[own.triggers], local[own.clicks], own.click_ages)
        )
        positive, negative = (
            embedding(torch.from_numpy(local[i]).to(device), vectors) for i in (wanted, others)
        )
        # Less the logarithm of how often each is drawn, which makes it a softmax over all items.
        own_logits = (queries * positive).sum(-1) - log_expected[wanted]
        other_logits = torch.addmm(-log_expected[others], queries, negative.T)
        optimiser.zero_grad()
        softplus(other_logits.logsumexp(1) - own_logits).mean().backward()

        pace = min(1, (step + 1) / 10, 2 * (1 - step / steps))
        optimiser.param_groups[0]["lr"] = _ENCODER_RATE * pace
        optimiser.step()
        assert raw.grad is not None
        gradient, rows = raw.grad[1:], rows[1:]
        touches[rows] += 1
        squares[rows] = square = squares[rows].lerp(gradient.square().mean(1), 1 - _DECAY)
        spread = (square / (1 - _DECAY ** touches[rows])).sqrt() + 1e-3 / batch
        table.index_add_(0, rows, gradient / spread[:, None], alpha=-_ITEM_RATE * pace)
