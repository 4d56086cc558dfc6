"""Scoring one request in process, on one thread."""

import statistics
import warnings
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from afterclick.features.history.row import History
from afterclick.features.live import request_features
from afterclick.features.spec import MAX_HISTORY
from afterclick.features.table import Features
from afterclick.inference.exported import ExportedNetwork
from afterclick.inference.ranker import Ranker, Scorer
from afterclick.models.batch import Batch
from afterclick.models.config import MODELS, ModelConfig
from afterclick.models.registry import build_model
from afterclick.retrieval.config import MAX_RETRIEVED
from afterclick.retrieval.graph import retrieve
from afterclick.training.export import export
from benchmarks.peer import peer_of, rows_of
from benchmarks.shops import Deployed
from benchmarks.timing import Row, median_milliseconds

_TARGETS = {100: "3×", 500: "6×", 2000: "10×"}
_ROUNDS, _CASES = 3, 40

_Rows = dict[str, Tensor]


class _Requests:
    """Requests with their users' rows at hand, as the peer has its tensors."""

    def __init__(self, shop: Deployed, candidates: int, history: int = 20) -> None:
        self.spec = replace(shop.dataset.spec, history=history)
        self.catalogue, self.aggregates = shop.catalogue, shop.aggregates
        self.visits = [shop.visit(user, candidates) for user in range(_CASES)]
        self.histories = [
            History().adding(shop.busy_past(self.aggregates.until, history), 0) for _ in self.visits
        ]

    def features(self, case: int) -> Features:
        shop = self.spec, self.catalogue, self.aggregates, self.histories[case]
        return request_features(*shop, **vars(self.visits[case]), now=self.aggregates.until, context={})

    def retrieve(self, case: int) -> list[str]:
        shop = self.spec, self.catalogue, self.aggregates, self.histories[case]
        return retrieve(
            *shop, now=self.aggregates.until, trigger_id=self.visits[case].trigger_id, limit=MAX_RETRIEVED
        )

    def milliseconds(self, scorer: Scorer) -> float:
        return median_milliseconds(lambda case: scorer.score(self.features(case)), _CASES)


def against_peer(shop: Deployed) -> Iterator[Row]:
    ranker = shop.bundle.ranker
    scorer, peer = ranker.bind(shop.catalogue), peer_of(ranker.network).eval()
    exported_peer = None
    for candidates, target in _TARGETS.items():
        rounds = []
        # The sides take turns, so that a slow spell of the machine does not fall on one of them.
        for _ in range(_ROUNDS):
            requests, others = _Requests(shop, candidates), _Requests(shop, candidates)
            ours, features = requests.milliseconds(scorer), median_milliseconds(others.features, _CASES)
            batches = [scorer.encoder.batch(requests.features(case)) for case in range(_CASES)]
            rows = [rows_of(batch, ranker.spec.history) for batch in batches]
            exported_peer = exported_peer or _exported(peer, rows[0])
            rounds.append((ours, features, _timed(peer, rows), _timed(exported_peer, rows)))
        ours, features, theirs, theirs_exported = map(statistics.median, zip(*rounds, strict=True))
        yield Row(f"Score {candidates:,} candidates, {shop.size} shop", "ms", ours, theirs, target)
        yield Row("… against the peer on ONNX Runtime", "ms", ours, theirs_exported)
        yield Row("… features and lookups alone", "ms", features)
        yield Row("… matrix products, at this core's best rate", "ms", _floor(ranker, batches[0]))


@torch.inference_mode()
def _timed(network: Callable[[_Rows], object], cases: list[_Rows]) -> float:
    return median_milliseconds(lambda case: network(cases[case]), len(cases))


def _exported(network: nn.Module, example: _Rows) -> Callable[[_Rows], object]:
    """A network that takes a dictionary of rows, on the runtime that ours uses."""
    axes = {name: {0: "rows"} for name in example}
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            network,
            kwargs={"x": example},
            input_names=list(example),
            dynamic_shapes={"x": axes},
            verbose=False,
        )
    assert program
    exported = ExportedNetwork(program.model_proto.SerializeToString(), {})
    return lambda rows: exported({name: values.numpy() for name, values in rows.items()})


class _Product(nn.Linear):
    def forward(self, x: _Rows) -> Tensor:
        return super().forward(x["rows"])


def _floor(ranker: Ranker, batch: Batch) -> float:
    with FlopCounterMode(display=False) as counter:
        ranker.network(batch)
    return counter.get_total_flops() / _operations_a_millisecond()


@cache
def _operations_a_millisecond(side: int = 512) -> float:
    square = {"rows": torch.randn(side, side)}
    return 2 * side**3 / _timed(_exported(_Product(side, side, bias=False).eval(), square), [square] * 50)


def other_cases(shop: Deployed) -> Iterator[Row]:
    """Untrained networks, since weights do not change the time."""
    ranker, usual = shop.bundle.ranker, _Requests(shop, 2000)

    def scorer(name: str, history: int) -> Scorer:
        network = build_model(ModelConfig(name=name), replace(ranker.encoder.sizes, history=history)).eval()
        return replace(ranker, network=network, onnx=export(network)).bind(shop.catalogue)

    yield Row(
        "Retrieve 2,000 candidates for a bundle of format 1",
        "ms",
        median_milliseconds(usual.retrieve, _CASES),
    )
    long = _Requests(shop, 2000, MAX_HISTORY).milliseconds(scorer("default", MAX_HISTORY))
    yield Row(f"Score 2,000 with a history of {MAX_HISTORY}", "ms", long)
    for name in MODELS:
        yield Row(f"Score 2,000 with `{name}`", "ms", usual.milliseconds(scorer(name, ranker.spec.history)))
