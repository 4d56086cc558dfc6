"""The values that the live catalogue has replaced, each kept with its time for training."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.data.column_types import as_type
from afterclick.data.item_history import HISTORY, MOST_VALUES, dated_columns
from afterclick.deployment.published import CatalogueHistory, Published
from afterclick.eventlog.clock import Moment
from afterclick.features.item_tables import differ, has, is_bare, matching
from afterclick.features.spec import FeatureSpec
from afterclick.online.publishing import SnapshotFiles

SEGMENT = 50_000  # an update rewrites the last file until it holds this many values, then starts another


def columns_with_history(published: Published, *tables: pa.Table) -> list[str]:
    """Of the catalogue in these tables. A column that is first filled later counts for all earlier time."""
    attributes = (FeatureSpec.of_aggregates_key(key).attribute for key in published["crowds"])
    return [
        name
        for name in dated_columns(*attributes)
        if name == "available"
        or any(name in table.column_names and table[name].null_count < len(table) for table in tables)
    ]


def values_of(items: pa.Table, column: str) -> pa.ChunkedArray:
    """As a history holds them."""
    if column == "available":
        return as_type(pc.if_else(is_bare(items), None, items[column].fill_null(True)), "text")
    return as_type(items[column] if column in items.column_names else pa.nulls(len(items)), "text")


def replaced(before: pa.Table, after: pa.Table, columns: Iterable[str], until: int) -> pa.Table:
    """The history of going from these items to those."""
    added = after.filter(pc.invert(has(before, after)))
    ids = pa.concat_tables([before.select(["item_id"]), added.select(["item_id"])])
    sides, parts = [matching(table, ids) for table in (before, after)], [HISTORY.empty_table()]
    for name in columns:
        old, new = (values_of(side, name) for side in sides)
        parts.append(history_of(ids.append_column("value", old).filter(differ(old, new)), name, until))
    return pa.concat_tables(parts)


def history_of(values: pa.Table, column: str, until: int) -> pa.Table:
    name, time = pa.repeat(column, len(values)), pa.repeat(until, len(values))
    return pa.table([values["item_id"], name, values["value"], time], schema=HISTORY)


def keep(published: Published, files: SnapshotFiles, values: pa.Table, now: Moment) -> None:
    """Add to the history, and start it if there is none."""
    history = published.setdefault("catalogue_history", CatalogueHistory(since=[*now], files=[]))
    if not len(values):
        return
    segments, values = history["files"], values.append_column("epoch", pa.repeat(now.epoch, len(values)))
    if segments and segments[-1]["values"] < SEGMENT:
        values = pa.concat_tables([files.load_history(segments.pop()["name"]), values])
    segments.append({"name": files.save_history(values), "values": len(values), "until": [*now]})
    while sum(segment["values"] for segment in segments) > MOST_VALUES:
        history["since"] = segments.pop(0)["until"]


def kept(history: CatalogueHistory, files: SnapshotFiles, settings: list[Moment]) -> tuple[int, pa.Table]:
    """From when it is whole, and its values. What happened before the clock was set is no later than that."""
    parts = [files.load_history(segment["name"]) for segment in history["files"]]
    epochs, times = (
        np.concatenate([[first], *(part[name].to_numpy() for part in parts)])
        for first, name in zip(history["since"], ("epoch", "until"), strict=True)
    )
    for epoch, time in settings:
        times[(epochs < epoch) & (times > time)] = time
    times = np.minimum.accumulate(times[::-1])[::-1]  # the clocks of two machines may differ
    values = pa.concat_tables([HISTORY.empty_table(), *(part.select(HISTORY.names) for part in parts)])
    return int(times[0]), values.set_column(HISTORY.get_field_index("until"), "until", [times[1:]])
