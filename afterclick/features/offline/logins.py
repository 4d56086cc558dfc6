"""From a timeline by visitor to one by history, which also has each customer's visitors joined."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.data.customers import LOGIN, customer_history_sql, with_logins
from afterclick.features.history.activity import KEPT
from afterclick.features.history.parts import Part, packed
from afterclick.features.history.row import History, Login, customer_key
from afterclick.features.history.timeline import KNOWN_AT, histories_of
from afterclick.features.keys import NO_KEY, column_keys
from afterclick.features.native.compiled import Array, frozen
from afterclick.features.sql import query

LOGINS = pa.schema(
    {"user_id": pa.string(), "customer_id": pa.string(), "known_at": pa.int64(), "login": pa.int64()}
)

_PLACED = with_logins(f"""
    WITH together AS (
        FROM timeline UNION ALL BY NAME
        SELECT user_id, customer_id, {KNOWN_AT} AS known_at, epoch_us(timestamp) AS time FROM rank_logins
    ) FROM together WHERE user_id IN (SELECT user_id FROM together WHERE customer_id IS NOT NULL)""")
# What joins is known just before its login, as `History.joining` has it. Events that the visitor's
# row no longer held come before those that it did.
_BY_HISTORY = f"""
    SELECT {{columns}} FROM (
        FROM timeline
        UNION ALL BY NAME
        SELECT * REPLACE ({customer_history_sql("customer_id")} AS user_id)
        FROM placed WHERE kind IS NOT NULL AND customer_id IS NOT NULL
        UNION ALL BY NAME
        SELECT * REPLACE (
            {customer_history_sql("next_customer")} AS user_id,
            greatest(known_at, next_login_at - if(row_number() OVER latest > {list(KEPT)}[kind + 1], 2, 1))
                AS known_at)
        FROM placed WHERE next_customer = coalesce(last_customer, next_customer)
        WINDOW latest AS (
            PARTITION BY user_id, next_login, kind ORDER BY known_at DESC, time DESC, item_id DESC)
    ) ORDER BY user_id, kind, known_at, time, item_id, request"""
# A part's id is its visitor and its two customers. What came after the last login has none.
_BY_PART = """
    SELECT {columns} FROM (
        SELECT * REPLACE (concat_ws(chr(0), user_id,
            if(next_customer IS NULL, customer_id, coalesce(last_customer, next_customer)),
            coalesce(customer_id, next_customer)) AS user_id)
        FROM placed WHERE kind IS NOT NULL
    ) ORDER BY user_id, kind, known_at, time, item_id, request"""
_HISTORY_IDS = (
    f"""SELECT coalesce({customer_history_sql("customer_id")}, user_id) FROM asked ORDER BY number"""
)
_CUSTOMERS = """
    SELECT customer_id FROM asked ASOF LEFT JOIN (
        SELECT user_id, known_at, max(customer_id) AS customer_id FROM timeline GROUP BY ALL) AS latest
        ON asked.user_id = latest.user_id AND asked.time >= latest.known_at
    ORDER BY number"""


def by_history(timeline: pa.Table, events: pa.Table) -> tuple[pa.Table, pa.Table, pa.Table]:
    """The timeline with history ids in `user_id`, that of devices with logins by part, and the LOGINS.

    The timeline has `customer_id` and `request`.
    """
    if events["customer_id"].null_count == len(events):
        return timeline, timeline[:0], LOGINS.empty_table()
    placed = query(_PLACED, timeline=timeline, rank_logins=events.filter(pc.field("event") == LOGIN))
    logins = placed.filter(pc.field("login").is_valid()).select(LOGINS.names).cast(LOGINS)
    columns = ", ".join(timeline.column_names)
    histories, parts = (
        query(sql.replace("{columns}", columns), timeline=timeline, placed=placed)
        for sql in (_BY_HISTORY, _BY_PART)
    )
    return histories, parts, logins.sort_by([("user_id", "ascending"), ("login", "ascending")])


def with_history_ids(requests: pa.Table, logins: pa.Table) -> pa.Table:
    """Requests have user_id and customer_id. `history_id` says whose history each one reads."""
    history_ids = requests["user_id"]
    if len(logins):
        asked = _numbered(requests.select(["user_id", "customer_id"]))
        history_ids = query(_HISTORY_IDS, asked=asked)[0]
    return requests.append_column("history_id", history_ids.cast(pa.string()))


def as_logged_in(targets: pa.Table, timeline: pa.Table, logins: pa.Table) -> pa.Table:
    """The same for requests that are made up. Each is from the customer of its visitor's latest event."""
    if not len(logins):
        return with_history_ids(targets, logins)
    customer_ids = query(_CUSTOMERS, asked=_numbered(targets.select(["user_id", "time"])), timeline=timeline)[
        0
    ]
    return with_history_ids(targets.append_column("customer_id", customer_ids), logins).drop_columns(
        "customer_id"
    )


def _numbered(table: pa.Table) -> pa.Table:
    return table.append_column("number", [np.arange(len(table))])


def history_keys(requests: pa.Table) -> Array:
    """A request without a user has no history, and one without a `history_id` reads its user's."""
    users = column_keys(requests["user_id"])
    if "history_id" not in requests.column_names:
        return users
    return frozen(np.where(users == NO_KEY, NO_KEY, column_keys(requests["history_id"])))


def base_rows(
    timeline: pa.Table, parts: pa.Table, logins: pa.Table, per_batch: int
) -> Iterator[dict[str, History]]:
    """The rows at the end of a timeline by history. A visitor's may hold nothing but their last login."""
    last = _last_logins(parts, logins, per_batch) if len(logins) else {}
    for rows in histories_of(timeline, per_batch):
        yield {
            name: replace(row, login=last.pop(name)) if name in last else row for name, row in rows.items()
        }
    others = iter(last.items())
    while rows := {name: History(login=login) for name, login in islice(others, per_batch)}:
        yield rows


def _last_logins(parts: pa.Table, logins: pa.Table, per_batch: int) -> dict[str, Login]:
    rows = defaultdict[str, dict[tuple[int, ...], bytes]](dict)  # by visitor, and by the part's customers
    for batch in histories_of(parts, per_batch):
        for name, row in batch.items():
            user_id, *customer_ids = name.split("\0")
            rows[user_id][tuple(map(customer_key, customer_ids))] = row.to_bytes()
    instants = defaultdict[str, dict[int, int]](dict)  # of each customer's last login there, in order
    for login in logins.to_pylist():
        device, customer = instants[login["user_id"]], customer_key(login["customer_id"])
        device.pop(customer, None)
        device[customer] = login["known_at"]

    last = {}
    for user_id, device in instants.items():
        theirs = rows.pop(user_id, {})
        since = theirs.pop((), b"")
        own = [Part(key, key, instant, theirs.pop((key, key), b"")) for key, instant in device.items()]
        between = [Part(first, second, 0, row) for (first, second), row in theirs.items()]
        last[user_id] = Login(own[-1].customer, own[-1].login_at, since, packed(own + between))
    return last
