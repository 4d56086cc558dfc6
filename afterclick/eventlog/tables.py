"""The tables of the event log. Instants are microseconds; in a key, the empty string means "none"."""

from typing import Any

from sqlalchemy import (
    BigInteger,
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    UniqueConstraint,
    text,
)

from afterclick.data.columns import HTTP_COLUMNS
from afterclick.data.counting import identity
from afterclick.data.event_kinds import EVENT_KINDS

metadata = MetaData()

# SQLite numbers rows by itself only in a column declared INTEGER, which holds 64 bits there.
_SERIAL = BigInteger().with_variant(Integer, "sqlite")

_TYPES = {"TIMESTAMPTZ": BigInteger, "VARCHAR": Text, "DOUBLE": Double, "INTEGER": Integer}

# A partial index serves only those queries that spell out its condition.
_IS_ACTION = text("event <> 'impression'")


def identity_prefix(row: str) -> str:
    """As much of an event's identity as is indexed. For a request id of ours, that includes its time."""
    return f"substr({identity(row)}, 1, 32)"


def near(stored: str, other: str) -> str:
    """SQL that finds, by the index, the few stored events that may share another's identity."""
    same = (f"{stored}.{name} = {other}.{name}" for name in ("user_id", "item_id"))
    return " AND ".join([*same, f"{identity_prefix(stored)} = {identity_prefix(other)}"])


COUNTS = (
    "requests",
    *(kind.plural for kind in EVENT_KINDS.values()),
    "similar_impressions",  # in the trigger's category
    "similar_clicks",
    "cross_impressions",  # in another; neither, where the trigger or the item has no category
    "cross_clicks",
)
AMOUNTS = ("revenue", "refunded", "gmv")  # gmv is before refunds, as Prometheus needs sums that never fall


def _sums(counts: tuple[str, ...], amounts: tuple[str, ...]) -> list[Column[Any]]:
    return [
        *(Column(name, BigInteger, nullable=False) for name in counts),
        *(Column(name, Double, nullable=False) for name in amounts),
    ]


def _where_given(name: str, *columns: str) -> Index:
    is_given = text(f"{columns[0]} IS NOT NULL")
    return Index(name, *columns, sqlite_where=is_given, postgresql_where=is_given)


# user_id is empty for a visitor who refused consent, and item_id for a login or a whole order's refund.
events = Table(
    "events",
    metadata,
    Column("id", _SERIAL, primary_key=True),  # rises in commit order among one user's events
    *(Column(name, _TYPES[sent.type], nullable=not sent.required) for name, sent in HTTP_COLUMNS.items()),
    Column("received_at", BigInteger, nullable=False),  # the timestamp is never later
    # These come from the signed request id; requested_at is null where there is none.
    Column("requested_at", BigInteger),
    Column("trigger_id", Text),
    Column("trigger_given", Boolean, nullable=False),
    Column("credited_to", Text),  # for a later action without one: the request id of the click before it
    Column("changed_round", BigInteger),  # in which that was last set: see eventlog.rounds
    _where_given("events_by_change", "changed_round"),
    Index(
        "events_by_identity",
        "user_id",
        text(identity_prefix("events").replace("events.", "")),
        "event",
        "item_id",
    ),
    Index("events_by_user", "user_id", "id"),
    _where_given("events_by_customer", "customer_id", "id"),
    Index("events_by_receipt", "received_at"),
    Index(
        "actions_by_item",
        "user_id",
        "item_id",
        "event",
        "timestamp",
        sqlite_where=_IS_ACTION,
        postgresql_where=_IS_ACTION,
    ),
    sqlite_autoincrement=True,  # an id must not come back after its row is archived
)

# Hashes of the identities of archived events, so that a retry is still known.
archived_events = Table(
    "archived_events",
    metadata,
    Column("digest", BigInteger, primary_key=True, autoincrement=False),
    sqlite_with_rowid=False,
)

# What each rank request returned.
requests = Table(
    "requests",
    metadata,
    Column("request_id", Text, primary_key=True),
    Column("requested_at", BigInteger, nullable=False),
    Column("user_id", Text, nullable=False),
    Column("item_ids", Text, nullable=False),  # a JSON list
    Column("scores", LargeBinary),  # little-endian float32; null unless they are click probabilities
    Column("context", Text),  # a JSON object
    Column("stored_round", BigInteger, nullable=False, server_default="0"),  # see eventlog.rounds
    Index("requests_by_time", "requested_at"),
    Index("requests_by_round", "stored_round"),
)

# What reports read. An event counts on the day of the request that it is attributed to.
user_days = Table(
    "user_days",
    metadata,
    Column("period", Integer, primary_key=True),
    Column("day", Integer, primary_key=True),
    Column("user_id", Text, primary_key=True),
    Column("experiment", Text, primary_key=True),
    Column("holdout", Text, primary_key=True),
    Column("arm", Text, primary_key=True),
    Column("scenario", Text, primary_key=True),
    Column("first_request_at", BigInteger, nullable=False),
    Column("last_request_at", BigInteger, nullable=False),
    *_sums(COUNTS, AMOUNTS),
    sqlite_with_rowid=False,
)

# Which versions served each group, by the day of the request. It names nobody.
version_days = Table(
    "version_days",
    metadata,
    Column("period", Integer, primary_key=True),
    Column("day", Integer, primary_key=True),
    Column("holdout", Text, primary_key=True),
    Column("model", Text, primary_key=True),
    Column("requests", BigInteger, nullable=False),
    sqlite_with_rowid=False,
)

# Every purchase, attributed or not, for total GMV and for refunds. Retention leaves these alone.
orders = Table(
    "orders",
    metadata,
    Column("id", _SERIAL, primary_key=True),
    Column("user_id", Text, nullable=False),
    Column("timestamp", BigInteger, nullable=False),
    Column("value", Double, nullable=False),
    Column("refunded", Double, nullable=False, server_default="0"),  # at most the value
    Column("event", BigInteger),  # the purchase's id; null, like the rest, if 0.1.0 had archived it
    *(Column(name, Text) for name in ("item_id", "order_id", "customer_id")),
    Column("request_id", Text),  # that it counts for
    Column("changed_round", BigInteger),  # in which it was last refunded: see eventlog.rounds
    _where_given("orders_by_change", "changed_round"),
    Index("orders_by_time", "timestamp"),
    Index("orders_by_user", "user_id", "event"),
    _where_given("orders_by_order", "order_id"),
    _where_given("orders_by_customer", "customer_id"),
)

# Refunds whose purchase has not arrived. They wait until their event is archived.
waiting_refunds = Table(
    "waiting_refunds",
    metadata,
    Column("event", BigInteger, primary_key=True, autoincrement=False),
    Column("user_id", Text, nullable=False),
    *(Column(name, Text) for name in ("order_id", "customer_id")),
    Index("waiting_refunds_by_user", "user_id"),
    _where_given("waiting_refunds_by_order", "order_id"),
    _where_given("waiting_refunds_by_customer", "customer_id"),
)

# The visitor's online row that joined a customer at a login, so that each row can be rebuilt by itself.
joined_histories = Table(
    "joined_histories",
    metadata,
    Column("event", BigInteger, primary_key=True, autoincrement=False),  # the login's id
    Column("customer_id", Text, nullable=False),
    Column("received_at", BigInteger, nullable=False),
    Column("history", LargeBinary, nullable=False),
)

# What Prometheus reads, so no sum ever falls. The last three cover items that were given a click probability.
totals = Table(
    "totals",
    metadata,
    Column("model", Text, primary_key=True),
    Column("experiment", Text, primary_key=True),
    Column("holdout", Text, primary_key=True),
    Column("arm", Text, primary_key=True),
    Column("scenario", Text, primary_key=True),
    *_sums((*COUNTS, "scored_impressions", "scored_clicks"), (*AMOUNTS, "predicted_clicks")),
    sqlite_with_rowid=False,
)

# Hashes of the users who were forgotten: see eventlog.forgotten.
forgotten = Table(
    "forgotten",
    metadata,
    Column("digest", Text, primary_key=True),
    Column("number", Integer, nullable=False, server_default="0"),
    Column("user_key", BigInteger),
    Column("forgotten_at", BigInteger),  # by the wall clock
)

# The latest of a stream's messages that could not be used: see eventlog.rejects.
rejects = Table(
    "rejects",
    metadata,
    Column("id", _SERIAL, primary_key=True),
    Column("topic", Text, nullable=False),
    *(Column(name, BigInteger, nullable=False) for name in ("partition", "offset", "rejected_at")),
    Column("reason", Text, nullable=False),
    Column("content", Text),
    UniqueConstraint("topic", "partition", "offset", name="rejects_by_place"),
)

# Hashes of a stream's latest clicks: see integrations.second_names.
named_clicks = Table(
    "named_clicks",
    metadata,
    Column("id", _SERIAL, primary_key=True),
    *(Column(name, BigInteger, nullable=False) for name in ("pair", "click", "name", "timestamp")),
    *(Column(name, BigInteger) for name in ("request", "repeats")),
    Index("named_clicks_by_pair", "pair"),
)
