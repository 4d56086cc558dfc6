"""What a later run can take from an earlier data set: everything before the first day that differs."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from afterclick.clock import DAY
from afterclick.feature_repo.layout import CrowdView
from afterclick.features.catalogue import RESERVED_ROWS, Catalogue
from afterclick.features.dataset import Dataset
from afterclick.features.keys import key_of
from afterclick.features.requests import Tables
from afterclick.features.spec import FeatureSpec
from afterclick.features.sql import query
from afterclick.features.table import Features
from afterclick.features.totals import as_deltas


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

    @classmethod
    def of(
        cls, previous: Dataset | None, spec: FeatureSpec, days: dict[int, str], catalogue: Catalogue
    ) -> "Reuse | None":
        if (
            previous is None
            or previous.spec != spec
            or not _same_items(previous.catalogue(), catalogue, spec)
        ):
            return None
        changed = [day for day in days | previous.days if days.get(day) != previous.days.get(day)]
        first_changed = min(changed, default=max(days) + 1)
        return (
            cls(previous, first_changed * DAY // spec.refresh * spec.refresh)
            if first_changed > min(days)
            else None
        )

    def deltas(self, view: CrowdView) -> pa.Table:
        table = self.previous.crowd_history().tables[view.name]
        return as_deltas(table, view.columns, table.times <= self.until)

    def features(self, partition: str, catalogue: Catalogue) -> list[Features]:
        """A partition's unchanged requests, in time order."""
        new_rows = catalogue.rows_of_keys(self.previous.catalogue().attribute_keys("item_id"))
        shards = [shard.features() for shard in self.previous.all_shards if shard.location.name == partition]
        shards.sort(key=lambda shard: int(shard.time[0]))
        return [
            shard.span(0, int(np.searchsorted(shard.time, self.until))).with_rows(new_rows)
            for shard in shards
        ]


def _same_items(old: Catalogue, new: Catalogue, spec: FeatureSpec) -> bool:
    """Whether every earlier item is still there, unchanged in what the features read of it."""
    keys = old.attribute_keys("item_id")[RESERVED_ROWS:]
    before, after = old.describe(keys, spec.attribute), new.describe(keys, spec.attribute)
    pairs = ((before.attribute, after.attribute), (before.brand, after.brand), (before.price, after.price))
    return bool((after.row >= RESERVED_ROWS).all()) and all(
        np.array_equal(a, b, equal_nan=True) for a, b in pairs
    )
