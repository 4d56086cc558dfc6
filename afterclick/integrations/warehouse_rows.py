"""The log's rows in a warehouse's columns, with what their request ids say spelt out."""

from functools import cache

import numpy as np
import orjson
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.data.columns import HTTP_COLUMNS
from afterclick.data.schema import INSTANT
from afterclick.eventlog.export import null_if_empty
from afterclick.eventlog.forgotten import forgettable_ids
from afterclick.eventlog.request_ids import read_request_id
from afterclick.features.keys import key_of

Columns = dict[str, pa.ChunkedArray]

_LABELS = ("model", "arm", "experiment", "holdout", "trigger_id", "scenario", "customer_id")
_SERVED = pa.schema({"requested_at": INSTANT, **dict.fromkeys(_LABELS, pa.string())})


def event_rows(stored: pa.Table) -> pa.Table:
    credited = pc.if_else(pc.is_valid(stored["requested_at"]), stored["request_id"], stored["credited_to"])
    served = _served(credited)
    columns = {name: stored[name] for name in ("id", "received_at", *HTTP_COLUMNS)}
    columns |= {name: stored[name].cast(INSTANT) for name in ("received_at", "timestamp")}
    columns |= {name: null_if_empty(stored[name]) for name in ("user_id", "item_id")}
    # As in reports, the request's own scenario stands, even if it has none.
    columns["scenario"] = pc.if_else(pc.is_valid(credited), served["scenario"], stored["scenario"])
    columns["credited_request_id"] = credited
    return _with_keys(columns | {name: values for name, values in served.items() if name not in columns})


def request_rows(stored: pa.Table) -> pa.Table:
    items = [orjson.loads(text) for text in stored["item_ids"].to_pylist()]
    scores = [
        None if packed is None else np.frombuffer(packed, "<f4") for packed in stored["scores"].to_pylist()
    ]
    return _with_keys(
        {
            "request_id": stored["request_id"],
            "user_id": null_if_empty(stored["user_id"]),
            **_served(stored["request_id"]),
            "item_ids": pa.array(items, pa.list_(pa.string())),
            "scores": pa.array(scores, pa.list_(pa.float32())),
            "context": stored["context"],
        }
    )


def _served(request_ids: pa.ChunkedArray) -> Columns:
    distinct = pc.unique(request_ids).drop_null()
    served = [read_request_id(request_id, "")._asdict() for request_id in distinct.to_pylist()]
    table = pa.Table.from_pylist(served, _SERVED).take(pc.index_in(request_ids, distinct))
    return dict(zip(table.column_names, table.columns, strict=True))


def _with_keys(columns: Columns) -> pa.Table:
    """Adds the two keys by which the table `forgotten` may come to name each row."""

    @cache
    def keys(user_id: str | None, customer_id: str | None) -> list[int | None]:
        return [*map(key_of, forgettable_ids(user_id, customer_id))] if user_id else [None, None]

    pairs = list(map(keys, columns["user_id"].to_pylist(), columns["customer_id"].to_pylist()))
    visitors, owners = (pa.array([pair[side] for pair in pairs], pa.int64()) for side in (0, 1))
    return pa.table({**columns, "visitor_key": visitors, "owner_key": owners})
