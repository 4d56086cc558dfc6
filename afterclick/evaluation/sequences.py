"""The paired-sequence training set of the DPSA paper, as one Parquet file that any tool can read."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from afterclick.config.root import Config
from afterclick.data.prepare import temporary_log
from afterclick.data.schema import INSTANT, SPLITS
from afterclick.features.catalogue import PADDING_ROW, RESERVED_ROWS
from afterclick.features.native.compiled import Array
from afterclick.features.offline.build import build_dataset
from afterclick.features.offline.dataset import Dataset, Shard
from afterclick.storage import Location

ROWS_AT_A_TIME = 50_000

SEQUENCES = pa.schema(
    [
        ("part", pa.string()),
        ("request_id", pa.string()),
        ("user_id", pa.string()),
        ("timestamp", INSTANT),
        ("trigger_id", pa.string()),
        ("item_id", pa.string()),
        ("clicked", pa.bool_()),
        ("purchased", pa.bool_()),
        ("click_sequence", pa.list_(pa.string())),  # oldest first
        ("trigger_sequence", pa.list_(pa.string())),  # the trigger of each of those clicks, or null
    ],
    metadata={"afterclick.format": "1"},
)


def export_sequences(config: Config, out: Location) -> int:
    """Write a row for each impression, with the very sequences that training reads. Returns how many."""
    with temporary_log(config) as (log, scratch):
        dataset = build_dataset(log, config.features.spec(), scratch / "dataset")
        with out.writing() as stream, pq.ParquetWriter(stream, SEQUENCES) as writer:
            for table in _tables(dataset):
                writer.write_table(table)
        return sum(shard.impressions for split in SPLITS for shard in dataset.shards(split))


def _tables(dataset: Dataset) -> Iterator[pa.Table]:
    item_ids = dataset.catalogue().table["item_id"].combine_chunks()
    id_of_row = pa.concat_arrays([pa.nulls(RESERVED_ROWS, pa.string()), item_ids])
    for split in SPLITS:
        for shard in dataset.shards(split):
            yield from _shard_tables(shard, id_of_row)


def _shard_tables(shard: Shard, id_of_row: pa.Array) -> Iterator[pa.Table]:
    features, ids = shard.features(), shard.ids()
    request_of = np.repeat(np.arange(features.requests), np.diff(features.offsets))

    def lists(rows: Array, real: Array) -> pa.Array:
        offsets = np.concatenate([[0], np.cumsum(real.sum(axis=1))]).astype(np.int32)
        return pa.ListArray.from_arrays(offsets, id_of_row.take(rows[real]))

    for start in range(0, shard.impressions, ROWS_AT_A_TIME):
        shown = slice(start, start + ROWS_AT_A_TIME)
        requests = request_of[shown]
        real = features.history[requests] != PADDING_ROW
        columns = {
            "part": [shard.split] * len(requests),
            **{name: ids[name][shown] for name in ids.column_names},
            "timestamp": features.time[requests],
            "trigger_id": id_of_row.take(features.trigger[requests]),
            "clicked": features.clicked[shown],
            "purchased": features.purchased[shown],
            "click_sequence": lists(features.history[requests], real),
            "trigger_sequence": lists(features.history_triggers[requests], real),
        }
        yield pa.table(columns, schema=SEQUENCES)
