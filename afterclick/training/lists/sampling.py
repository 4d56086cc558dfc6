"""Lists for the ranker to learn from: the targets, among a weighted sample of all other items.

The sample has most of the best retrieved items, fewer of the rest, and a few that were not retrieved. Each
stands for as many as were left out, so that a softmax over the list estimates one over the whole catalogue.
"""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.catalogue import RESERVED_ROWS, Catalogue
from afterclick.features.keys import column_keys
from afterclick.features.native.compiled import Array, frozen
from afterclick.features.offline.batch import OfflineFeatures
from afterclick.features.offline.dataset import Dataset
from afterclick.features.table import Features
from afterclick.retrieval.examples import Draw
from afterclick.retrieval.retriever import BoundRetriever, with_scores
from afterclick.retrieval.source import Queries
from afterclick.training.lists.targets import Targets

_ALWAYS_KEPT = 12  # of the retrieved; a later one is kept with a chance of this over its place
_UNRETRIEVED = 5
_MOST_TARGETS = 24  # of one order
_NEW_VISITORS = 0.5  # the share of orders that are asked about without their customer's past
_REQUESTS_AT_ONCE = 512
LIST_LENGTH = 50  # about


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
        """A list for each example that wants an item then on sale. They are in order, of one partition."""
        targets, catalogue = self._targets, self._catalogue
        timeline = targets.timelines[targets.partition[chosen[0]]]
        draw, requests = self._requests(chosen)
        time = frozen(requests["time"].to_numpy())
        queries = Queries(
            draw.seeds,
            time,
            timeline.runs.users(column_keys(requests["user_id"])),
            timeline.activity(catalogue, self._spec),
            self._aggregates,
            frozen(self._spec.counts_as_of(time)),
        )
        pieces = (
            slice(first, first + _REQUESTS_AT_ONCE) for first in range(0, len(chosen), _REQUESTS_AT_ONCE)
        )
        retrieved = np.concatenate([self._retrieve(retriever, queries.take(piece)) for piece in pieces])
        sample = self._sample(draw, retrieved)
        on_sale = self._on_sale(sample[1], time[sample[0]])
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

    def _requests(self, chosen: Array) -> tuple[Draw, pa.Table]:
        examples, requests = self._targets.examples, self._targets.table.take(chosen)
        draw = examples.drawn(chosen, 2 * self._only_carts, self._random)
        is_new = examples.is_order[chosen] & (
            self._random.random(len(chosen)) < _NEW_VISITORS + self._only_carts
        )
        draw.seeds.clicks[is_new] = draw.seeds.click_ages[is_new] = 0
        users = requests["user_id"].take(pa.array(np.arange(len(chosen)), mask=is_new))
        requests = requests.drop_columns(["user_id", "trigger_id"]).append_column("user_id", users)
        return draw, requests.append_column("trigger_id", self._ids(draw.seeds.triggers[:, 0]))

    def _sample(self, draw: Draw, retrieved: Array) -> tuple[Array, Array, Array, Array]:
        """Each candidate's request, row and weight, and whether it is a target, by request."""
        random, requests, items = self._random, np.arange(len(retrieved))[:, None], len(self._catalogue)
        sizes = np.diff(draw.offsets)
        of_target = np.repeat(requests, sizes)
        is_kept = np.arange(len(of_target)) - draw.offsets[of_target] < _MOST_TARGETS
        target_weights = np.maximum(sizes / _MOST_TARGETS, 1)[of_target[is_kept]]
        # A pair of a request and a row is one number.
        targets, retrieved_pairs = of_target * items + draw.targets, requests * items + retrieved

        chances = np.minimum(1, _ALWAYS_KEPT / np.arange(1, retrieved.shape[1] + 1))
        is_drawn = (random.random(retrieved.shape) < chances) & (retrieved > 0)
        is_drawn[is_drawn] = ~np.isin(retrieved_pairs[is_drawn], targets)

        others = random.integers(RESERVED_ROWS, items, (len(retrieved), _UNRETRIEVED))
        taken = np.concatenate([retrieved, draw.seeds.triggers], axis=1)
        is_other = ~(others[:, :, None] == taken[:, None]).any(2) & ~np.isin(
            requests * items + others, targets
        )

        pairs = np.concatenate(
            [targets[is_kept], retrieved_pairs[is_drawn], (requests * items + others)[is_other]]
        )
        weights = [
            target_weights,
            np.broadcast_to(1 / chances, retrieved.shape)[is_drawn],
            np.full(np.count_nonzero(is_other), (items - RESERVED_ROWS) / _UNRETRIEVED),
        ]
        order = np.argsort(pairs, kind="stable")
        request, rows = np.divmod(pairs[order], items)
        return request, rows, np.concatenate(weights, dtype=np.float32)[order], order < len(target_weights)

    def _ids(self, rows: Array) -> pa.ChunkedArray:
        return self._catalogue.table["item_id"].take(
            pa.array(rows - RESERVED_ROWS, mask=rows < RESERVED_ROWS)
        )
