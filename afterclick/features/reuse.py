"""What a later run can take from an earlier data set: everything before the first day that differs."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.clock import DAY
from afterclick.data.schema import INSTANT, PARTS
from afterclick.feature_repo.layout import TIME, CrowdView
from afterclick.features.catalogue import RESERVED_ROWS, Catalogue
from afterclick.features.compiled import Array
from afterclick.features.counts import CountTable
from afterclick.features.dataset import Dataset, Layout
from afterclick.features.keys import key_of
from afterclick.features.requests import Tables
from afterclick.features.sources import crowd_view_file
from afterclick.features.spec import FeatureSpec
from afterclick.features.sql import query
from afterclick.features.table import Features
from afterclick.features.totals import count_table


def day_hashes(tables: Tables, partition: str) -> list[tuple[int, int]]:
    """Sums that change with any of a day's events or requests. No feature reads the labels."""
    sql = f"""
        SELECT instant // {DAY} AS day, sum(hash(content, {key_of(partition)})) AS hash FROM (
            SELECT known_at AS instant, hash(timeline) AS content FROM timeline
            UNION ALL
            SELECT time, hash(item_id, content) FROM candidates JOIN (
                SELECT request, time, hash(*COLUMNS(* EXCLUDE request)) AS content FROM requests
            ) USING (request)
        ) GROUP BY ALL
    """
    return [(row["day"], int(row["hash"])) for row in query(sql, **tables._asdict()).to_pylist()]


def fingerprints(hashes: Iterable[tuple[int, int]]) -> dict[int, str]:
    sums: dict[int, int] = {}
    for day, value in hashes:
        sums[day] = sums.get(day, 0) + value
    return {day: f"{value:x}" for day, value in sorted(sums.items())}


@dataclass(frozen=True)
class Reuse:
    previous: Dataset
    until: int  # events known before this, and requests made before it, are as they were
    new_rows: Array  # where each row of the earlier catalogue is now

    @classmethod
    def of(
        cls, previous: Dataset | None, spec: FeatureSpec, days: dict[int, str], catalogue: Catalogue
    ) -> "Reuse | None":
        if previous is None or previous.spec != spec:
            return None
        old = previous.catalogue()
        changed = [day for day in days | previous.days if days.get(day) != previous.days.get(day)]
        first_changed = min(changed, default=max(days) + 1)
        if first_changed <= min(days) or not _same_items(old, catalogue, spec):
            return None
        until = first_changed * DAY // spec.refresh * spec.refresh
        return cls(previous, until, catalogue.rows_of_keys(old.attribute_keys("item_id")))

    def counts(self, view: CrowdView) -> CountTable:
        totals = crowd_view_file(Layout(self.previous.location).sources, view).read_parquet()
        return count_table(totals.filter(pc.field(TIME) <= pa.scalar(self.until, INSTANT)))

    def features(self, partition: str, start: int, stop: int) -> list[Features]:
        """Those of a partition's requests from `start` to `stop`, in time order, that are unchanged."""
        shards = [s for part in PARTS for s in self.previous.shards(part) if s.location.name == partition]
        pieces = []
        for shard in shards:
            if start < shard.requests and stop > 0:
                features = shard.features()
                unchanged = min(stop, int(np.searchsorted(features.time, self.until)))
                pieces.append(
                    features.span(min(max(start, 0), unchanged), unchanged).with_rows(self.new_rows)
                )
            start, stop = start - shard.requests, stop - shard.requests
        return pieces


def _same_items(old: Catalogue, new: Catalogue, spec: FeatureSpec) -> bool:
    """Whether every earlier item is still there, unchanged in what the features read of it."""
    keys = old.attribute_keys("item_id")[RESERVED_ROWS:]
    before, after = old.describe(keys, spec.attribute), new.describe(keys, spec.attribute)
    pairs = ((before.attribute, after.attribute), (before.brand, after.brand), (before.price, after.price))
    return bool((after.row >= RESERVED_ROWS).all()) and all(
        np.array_equal(a, b, equal_nan=True) for a, b in pairs
    )
