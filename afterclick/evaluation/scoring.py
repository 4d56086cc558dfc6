"""Score held-out shards into tables that hold all that the metrics need."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick import metrics
from afterclick.evaluation.results import Metrics
from afterclick.features.catalogue import PADDING_ROW
from afterclick.features.keys import NO_KEY
from afterclick.features.offline.dataset import Dataset, Shard
from afterclick.features.table import Features
from afterclick.inference.bundle import load_bundle
from afterclick.inference.ranker import Scorer
from afterclick.storage import Location

# An impression's outcome, whom it was shown to, and the slices that it belongs to.
SLICES = ("new users", "no trigger", "cross-category", "same category")
OUTCOMES = pa.schema(
    [
        ("time", pa.int64()),
        ("user", pa.int64()),
        ("request", pa.int64()),
        *((name, pa.bool_()) for name in ("clicked", "purchased", *SLICES)),
    ]
)
_SCORES = ("score", "purchase_score", "expected", "worth", "champion_score", "champion_expected")
SCORES = pa.schema([(name, pa.float32()) for name in _SCORES])


def outcomes(features: Features, shard_index: int) -> pa.Table:
    lengths = np.diff(features.offsets)
    request = np.arange(features.requests) + (shard_index << 32)
    # Nothing links an anonymous visitor's requests, so each stands for a user.
    user = np.where(features.user_keys == NO_KEY, request, features.user_keys)
    triggered = np.repeat(features.trigger != PADDING_ROW, lengths)
    slices = (
        np.repeat(features.new_user, lengths),
        ~triggered,
        triggered & ~features.same_attribute,
        triggered & features.same_attribute,
    )
    by_request = [np.repeat(column, lengths) for column in (features.time, user, request)]
    return pa.table([*by_request, features.clicked, features.purchased, *slices], schema=OUTCOMES)


def summarise(table: pa.Table, scores: metrics.Floats) -> Metrics:
    """The headline figures of these scores on a table of OUTCOMES."""
    clicked = table["clicked"].to_numpy()
    return Metrics(
        impressions=len(clicked),
        clicks=int(clicked.sum()),
        auc=metrics.auc(clicked, scores),
        user_auc=metrics.grouped_auc(clicked, scores, table["user"].to_numpy()),
        request_auc=metrics.grouped_auc(clicked, scores, table["request"].to_numpy()),
        log_loss=metrics.log_loss(clicked, scores),
        predicted_ctr=float(scores.mean(dtype=np.float64)) if len(scores) else None,
        observed_ctr=float(clicked.mean()) if len(clicked) else None,
    )


@dataclass(frozen=True)
class ScoredModel:
    """A bundle, and the data set that has the features it was trained on. It loads where it is first used."""

    bundle: Location
    dataset: Location

    @cached_property
    def scorer(self) -> Scorer:
        return load_bundle(self.bundle).ranker.bind(Dataset.open(self.dataset).catalogue())

    @cached_property
    def shards(self) -> list[Shard]:
        return Dataset.open(self.dataset).shards("test")

    def __reduce__(self) -> tuple[type, tuple[Location, Location]]:
        """Travel to other processes without what has been loaded."""
        return ScoredModel, (self.bundle, self.dataset)


@dataclass(frozen=True)
class ShardScoring:
    """Scores one test shard into a file of ids, OUTCOMES and SCORES. It can run on any machine."""

    challenger: ScoredModel
    champion: ScoredModel | None
    out: Location

    def file(self, index: int) -> Location:
        return self.out / f"{index:05}.parquet"

    def __call__(self, index: int) -> int:
        shard = self.challenger.shards[index]
        features, ids = shard.features(), shard.ids()
        scorer, table = self.challenger.scorer, outcomes(features, index)
        scores, worth = scorer.score(features), scorer.sales.worth_of(features) if scorer.sales else None
        columns = [scores.click, scores.purchase, scores.expected, worth, *self._champion_scores(index, ids)]
        for field, values in zip(SCORES, columns, strict=True):
            column = pa.nulls(len(table), field.type) if values is None else pa.array(values)
            table = table.append_column(field, column)
        for name in ("request_id", "item_id"):
            table = table.append_column(name, ids[name].cast(pa.string()))
        self.file(index).write_parquet(table)
        return index

    def _champion_scores(self, index: int, ids: pa.Table) -> list[metrics.Floats | None]:
        """Its click scores, and what it orders by."""
        if self.champion is None:
            return [None, None]
        shard = self.champion.shards[index]
        scores = self.champion.scorer.score(shard.features())
        if self.champion.dataset == self.challenger.dataset:
            return [scores.click, scores.expected]
        # Both shards come from one partition of the log, but nothing promises that they share an order.
        aligned = np.empty(len(ids), np.intp)
        aligned[_sorted_order(ids)] = _sorted_order(shard.ids())
        return [scores.click[aligned], scores.expected[aligned]]


def _sorted_order(ids: pa.Table) -> metrics.Keys:
    order: metrics.Keys = pc.sort_indices(
        ids, [("request_id", "ascending"), ("item_id", "ascending")]
    ).to_numpy()
    return order
