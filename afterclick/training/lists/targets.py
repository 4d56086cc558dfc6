"""A data set's clicks and orders as examples for retrieval, each with its place in the data set."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.features.history.timeline import Timeline
from afterclick.features.keys import column_keys
from afterclick.features.native.compiled import Array
from afterclick.features.offline.batch import sequences_of
from afterclick.features.offline.dataset import Dataset
from afterclick.retrieval.examples import Examples
from afterclick.retrieval.seeds import Seeds

MOST_EXAMPLES = 3_000_000  # the latest; they are all in memory, at about 150 bytes each


@dataclass(frozen=True)
class Targets:
    examples: Examples
    table: pa.Table  # a row for each example, as `targets_of` gives
    partition: Array  # of each, as an index into `timelines`
    timelines: list[Timeline]

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        catalogue, tables = dataset.catalogue(), list(dataset.targets())
        timelines = [Timeline.of(events) for events in dataset.user_events()]
        seeds = [
            Seeds.of(sequences_of(dataset.spec, catalogue, timeline, table))
            for timeline, table in zip(timelines, tables, strict=True)
        ]
        table = pa.concat_tables(tables)
        order = np.argsort(table["known_at"].to_numpy(), kind="stable")[-MOST_EXAMPLES:]
        partition = np.repeat(np.arange(len(tables)), [len(each) for each in tables])[order]
        table = table.take(order)
        examples = Examples(
            catalogue=catalogue,
            known_at=table["known_at"].to_numpy(),
            users=column_keys(table["user_id"]),
            is_order=table["is_order"].to_numpy(),
            seeds=Seeds(*map(np.concatenate, zip(*seeds, strict=True))).take(order),
            offsets=np.concatenate([[0], np.cumsum(pc.list_value_length(table["items"]).to_numpy())]),
            targets=catalogue.rows_of_keys(column_keys(pc.list_flatten(table["items"]))).astype(np.int32),
        )
        return cls(examples, table.drop_columns("items"), partition, timelines)
