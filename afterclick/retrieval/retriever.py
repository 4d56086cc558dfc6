"""A model's retrieval: its sources with what they have learnt, and the fusion of their proposals."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property, reduce
from importlib import import_module
from typing import Self

import numpy as np
import pyarrow as pa
import torch

from afterclick.features.catalogue import Catalogue
from afterclick.features.columns import Columns
from afterclick.features.native.arrays import read_arrays, write_arrays
from afterclick.features.native.compiled import Array
from afterclick.features.spec import FeatureSpec
from afterclick.features.table import Features
from afterclick.retrieval.config import SOURCES, RetrievalConfig
from afterclick.retrieval.examples import Examples
from afterclick.retrieval.proposals import Proposals
from afterclick.retrieval.seeds import Seeds
from afterclick.retrieval.source import Binding, Learnt, Queries, Rows, Source, Weights
from afterclick.retrieval.sources.copurchase import Copurchase
from afterclick.retrieval.sources.titles import Titles

REQUEST_COLUMNS: Columns = ("retrieval.triggers",)


def source_class(name: str) -> type[Source]:
    module, _, attribute = SOURCES[name].partition(":")
    found: type[Source] = getattr(import_module(module), attribute)
    return found


def score_columns(config: RetrievalConfig) -> Columns:
    return tuple(f"{name}.{column}" for name in config.sources for column in source_class(name).columns)


@dataclass(frozen=True, eq=False)
class Retriever:
    config: RetrievalConfig
    keys: Array  # of the rows of the catalogue that it learnt on
    weights: Mapping[str, Weights]  # by source

    @classmethod
    def untrained(cls, config: RetrievalConfig, catalogue: Catalogue) -> Self:
        return cls(config, catalogue.attribute_keys("item_id"), {name: {} for name in config.sources})

    def learning(self, examples: Examples, seed: int, device: torch.device) -> Self:
        """What it becomes with the new examples."""
        weights = {
            name: source_class(name).fit(examples, earlier, self.config, seed, device)
            for name, earlier in self.weights.items()
        }
        return replace(self, weights=weights)

    def bind(self, catalogue: Catalogue, spec: FeatureSpec) -> "BoundRetriever":
        on, learnt = Binding(catalogue, spec, Rows.between(self.keys, catalogue)), self._learnt
        titles = Titles(learnt["titles"], on) if "titles" in learnt else None
        on = on._replace(stand_ins=titles.stand_ins) if titles else on
        sources = {
            name: titles if titles and name == "titles" else source_class(name)(own, on)
            for name, own in learnt.items()
        }
        return BoundRetriever(self.config, sources, score_columns(self.config))

    @cached_property
    def _learnt(self) -> dict[str, Learnt]:
        return {name: Learnt(own) for name, own in self.weights.items()}

    def to_bytes(self) -> bytes:
        arrays = {f"{name}/{key}": array for name, own in self.weights.items() for key, array in own.items()}
        stream = pa.BufferOutputStream()
        write_arrays(stream, {"keys": self.keys, **arrays}, asdict(self.config))
        return bytes(stream.getvalue().to_pybytes())

    @classmethod
    def from_bytes(cls, content: bytes) -> Self:
        arrays, settings = read_arrays(content)
        config, keys = RetrievalConfig(**settings), arrays.pop("keys")
        weights: dict[str, dict[str, Array]] = {name: {} for name in config.sources}
        for path, array in arrays.items():
            name, _, key = path.partition("/")
            weights[name][key] = array
        return cls(config, keys, weights)


@dataclass(frozen=True, eq=False)
class BoundRetriever:
    """A retriever on one catalogue."""

    config: RetrievalConfig
    sources: Mapping[str, Source]
    columns: Columns

    @cached_property
    def knows(self) -> Array | bool:
        """By catalogue row, whether a source has learnt a vector for the item."""
        return reduce(np.logical_or, (source.knows for source in self.sources.values()))

    @property
    def repeat_rates(self) -> Array | None:
        """By catalogue row, the share of its purchases that were a customer's second or later."""
        source = self.sources.get("copurchase")
        return source.repeat_rates if isinstance(source, Copurchase) else None

    def retrieve(self, queries: Queries, allowed: Array, count: int) -> Array:
        """R×count allowed rows, likeliest first and then zeros. No trigger is among them.

        Each source shares out a unit of probability, and the sums decide. One that has little to go on
        spreads it thinly, and so gives way to the others.
        """
        proposals = [source.propose(queries, allowed, count) for source in self.sources.values()]
        return Proposals.joined(proposals).best(count, allowed, queries.seeds.triggers)[0]

    def scores(self, features: Features) -> Array:
        """Candidates × columns. A candidate's scores do not depend on whether it was retrieved."""
        seeds, scores = Seeds.of(features), np.empty((len(features.items), len(self.columns)), np.float32)
        columns = (column for source in self.sources.values() for column in source.score(seeds, features))
        for place, column in enumerate(columns):
            scores[:, place] = column
        return scores


def with_scores(features: Features, scores: Array, columns: Columns) -> Features:
    """What the ranker reads: the dense features, and what retrieval makes of each candidate."""
    triggers = np.count_nonzero(features.earlier_triggers, axis=1) + (features.trigger > 0)
    return replace(
        features,
        dense=np.concatenate([features.dense, scores], axis=1),
        columns=features.columns + columns,
        request_dense=np.column_stack([features.request_dense, triggers.astype(np.float32)]),
        request_columns=features.request_columns + REQUEST_COLUMNS,
    )
