"""Scoring one request in process, on one thread."""

from collections.abc import Iterator
from dataclasses import replace

import torch
from torch.utils.flop_counter import FlopCounterMode

from afterclick.features.history import History
from afterclick.features.live import request_features
from afterclick.features.recall import MAX_RECALL, recall
from afterclick.features.spec import MAX_HISTORY
from afterclick.features.table import Features
from afterclick.models.batch import Batch
from afterclick.models.config import MODELS, ModelConfig
from afterclick.models.registry import build_model
from afterclick.ranker import Ranker, Scorer
from benchmarks.peer import peer_of, rows_of
from benchmarks.shops import Deployed
from benchmarks.timing import Row, median_milliseconds

_TARGETS = {100: "3×", 500: "6×", 2000: "10×"}
_CASES = 100


class _Requests:
    """Requests with their users' rows at hand, as the peer has its tensors."""

    def __init__(self, shop: Deployed, candidates: int, history: int = 20, cases: int = _CASES) -> None:
        self.spec = replace(shop.dataset.spec, history=history)
        self.catalogue, self.crowd = shop.catalogue, shop.crowd
        self.visits = [shop.visit(user, candidates) for user in range(cases)]
        self.histories = [History().adding(shop.busy_past(self.crowd.until, history), 0) for _ in self.visits]

    def features(self, case: int) -> Features:
        shop = self.spec, self.catalogue, self.crowd, self.histories[case]
        return request_features(*shop, **vars(self.visits[case]), now=self.crowd.until, context={})

    def recall(self, case: int) -> list[str]:
        shop = self.spec, self.catalogue, self.crowd, self.histories[case]
        return recall(*shop, now=self.crowd.until, trigger_id=self.visits[case].trigger_id, limit=MAX_RECALL)

    def milliseconds(self, scorer: Scorer) -> float:
        return median_milliseconds(lambda case: scorer.score(self.features(case)), len(self.visits))


def against_peer(shop: Deployed) -> Iterator[Row]:
    ranker = shop.bundle.ranker
    scorer, peer = ranker.bind(shop.catalogue), peer_of(ranker.network).eval()
    for candidates, target in _TARGETS.items():
        requests = _Requests(shop, candidates)
        ours = requests.milliseconds(scorer)
        batches = [scorer.encoder.batch(requests.features(case)) for case in range(_CASES)]
        rows = [rows_of(batch, ranker.spec.history) for batch in batches]
        with torch.inference_mode():
            theirs = median_milliseconds(lambda case, rows=rows: peer(rows[case]), _CASES)  # type: ignore[misc]
        yield Row(f"Score {candidates:,} candidates, {shop.size} shop", "ms", ours, theirs, target)
        yield Row("… of which features and lookups", "ms", median_milliseconds(requests.features, _CASES))
    yield Row("… its matrix products, at this core's best rate", "ms", _floor(ranker, batches[0]))


def _floor(ranker: Ranker, batch: Batch) -> float:
    with FlopCounterMode(display=False) as counter:
        ranker.network(batch)
    square = torch.randn(1024, 1024)
    operations_a_millisecond = 2 * len(square) ** 3 / median_milliseconds(lambda _: square @ square, 20)
    return counter.get_total_flops() / operations_a_millisecond


def other_cases(shop: Deployed) -> Iterator[Row]:
    """Untrained networks, since weights do not change the time."""
    ranker, usual = shop.bundle.ranker, _Requests(shop, 2000, cases=25)

    def scorer(name: str, history: int) -> Scorer:
        network = build_model(ModelConfig(name=name), replace(ranker.encoder.sizes, history=history)).freeze()
        return replace(ranker, network=network).bind(shop.catalogue)

    yield Row("Recall 2,000 candidates", "ms", median_milliseconds(usual.recall, len(usual.visits)))
    long = _Requests(shop, 2000, MAX_HISTORY, cases=25)
    yield Row(
        f"Score 2,000 with a history of {MAX_HISTORY}",
        "ms",
        long.milliseconds(scorer("default", MAX_HISTORY)),
    )
    for name in MODELS:
        yield Row(f"Score 2,000 with `{name}`", "ms", usual.milliseconds(scorer(name, ranker.spec.history)))
