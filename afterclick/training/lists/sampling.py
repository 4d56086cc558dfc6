"""Lists for the ranker to learn from: what retrieval gave for a click or an order, with its features."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.catalogue import RESERVED_ROWS, Catalogue
from afterclick.features.native.compiled import Array, frozen
from afterclick.features.offline.batch import OfflineFeatures
from afterclick.features.offline.dataset import Dataset
from afterclick.features.offline.logins import history_keys
from afterclick.features.table import Features
from afterclick.retrieval.examples import Draw
from afterclick.retrieval.retriever import BoundRetriever, with_scores
from afterclick.retrieval.source import Queries
from afterclick.training.lists.targets import Targets
from afterclick.training.lists.thinning import thinned

_NEW_VISITORS = 0.5  # the share of orders that are asked about without their customer's past
_REQUESTS_AT_ONCE = 512
_NEW_TRIGGER_ODDS = 6  # against a known line's; the ranker would otherwise meet too few to learn from


class ListSampler:
    def __init__(self, dataset: Dataset, targets: Targets, seed: int) -> None:
        self._spec, self._targets, self._random = dataset.spec, targets, np.random.default_rng(seed)
        self._catalogue: Catalogue = dataset.catalogue()
        self._aggregates: Aggregates = dataset.aggregate_history()
        # Where a log has clicks too, a customer's past gives their order away, and a lone trigger is
        # asked about as a click. So orders then teach only what goes with a cart.
        self._only_carts = bool(np.count_nonzero(~targets.examples.is_order) > len(targets.examples) / 10)

    def usable(self) -> Array:
        """The examples that can make a list, in order. An order comes several times, for its many lines."""
        examples, is_shown = self._targets.examples, self._targets.table["is_shown"].to_numpy()
        is_small_order = examples.is_order & (np.diff(examples.offsets) < 3)
        return examples.repeated(np.flatnonzero(~is_shown & ~(is_small_order & self._only_carts)))

    def lists(self, chosen: Array, retriever: BoundRetriever) -> Features:
        """A list for each example that keeps a target then on sale. They are in order, of one partition."""
        targets, catalogue = self._targets, self._catalogue
        timeline = targets.timelines[targets.partition[chosen[0]]]
        draw, requests = self._requests(chosen, retriever)
        time = frozen(requests["time"].to_numpy())
        queries = Queries(
            draw.seeds,
            time,
            timeline.runs.users(history_keys(requests)),
            timeline.activity(catalogue, self._spec),
            self._aggregates,
            frozen(self._spec.counts_as_of(time)),
        )
        pieces = (
            slice(first, first + _REQUESTS_AT_ONCE) for first in range(0, len(chosen), _REQUESTS_AT_ONCE)
        )
        retrieved = np.concatenate([self._retrieve(retriever, queries.take(piece)) for piece in pieces])
        sample = thinned(draw, retrieved, len(catalogue), self._random)
        on_sale = self._on_sale(sample.rows, time[sample.request])
        request, rows, weights, is_target = (each[on_sale] for each in sample)

        requests = requests.append_column("size", [np.bincount(request, minlength=len(chosen))])
        candidates = pa.table({"item_id": self._ids(rows)})
        offline = OfflineFeatures(self._spec, catalogue, self._aggregates, timeline, requests, candidates)
        features = replace(
            offline.span(0, len(chosen)),
            earlier_triggers=draw.seeds.triggers[:, :0:-1].copy(),
            clicked=is_target,
            purchased=is_target & requests["purchased"].to_numpy()[request],
            list_weights=weights,
        )
        if len(wanting := np.unique(request[is_target])) < len(chosen):
            features = features.take(wanting)
        return with_scores(features, retriever.scores(features), retriever.columns)

    def _retrieve(self, retriever: BoundRetriever, queries: Queries) -> Array:
        """Among all that was on sale during these requests, less what each one's own instant lacked."""
        start, stop = int(queries.time.min()), int(queries.time.max())
        allowed = self._on_sale(np.arange(len(self._catalogue)), start)
        allowed[self._catalogue.history.stock_changes(start, stop)] = True
        rows = retriever.retrieve(queries, allowed, retriever.config.candidates)
        on_sale = self._on_sale(rows, queries.time[:, None])
        return np.take_along_axis(rows * on_sale, np.argsort(~on_sale, axis=1, kind="stable"), 1)

    def _on_sale(self, rows: Array, times: Array | int) -> Array:
        """Where no record says otherwise, what is sold out today was on sale when it was clicked."""
        catalogue = self._catalogue
        return catalogue.history.on_sale(rows, times, catalogue.retrievable[rows], rows >= RESERVED_ROWS)

    def _requests(self, chosen: Array, retriever: BoundRetriever) -> tuple[Draw, pa.Table]:
        examples, requests = self._targets.examples, self._targets.table.take(chosen)
        odds = np.where(retriever.knows, 1, np.full(len(self._catalogue), _NEW_TRIGGER_ODDS))
        draw = examples.drawn(chosen, 2 * self._only_carts, self._random, odds)
        is_new = examples.is_order[chosen] & (
            self._random.random(len(chosen)) < _NEW_VISITORS + self._only_carts
        )
        draw.seeds.clicks[is_new] = draw.seeds.click_ages[is_new] = 0
        users = requests["user_id"].take(pa.array(np.arange(len(chosen)), mask=is_new))
        requests = requests.drop_columns(["user_id", "trigger_id"]).append_column("user_id", users)
        return draw, requests.append_column("trigger_id", self._ids(draw.seeds.triggers[:, 0]))

    def _ids(self, rows: Array) -> pa.ChunkedArray:
        return self._catalogue.table["item_id"].take(
            pa.array(rows - RESERVED_ROWS, mask=rows < RESERVED_ROWS)
        )
