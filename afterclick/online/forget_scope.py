"""Whom `forget` is asked about, and which of what the server keeps is theirs."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
from sqlalchemy import Engine, select

from afterclick.data.customers import customer_history_id, shared_device_id, taken_over_id, with_logins
from afterclick.db.arrow import schema_of, to_arrow
from afterclick.errors import InputError
from afterclick.eventlog.archive import archive_location
from afterclick.eventlog.request_ids import read_request_id
from afterclick.eventlog.tables import events
from afterclick.features.history.parts import without_customers
from afterclick.features.history.row import History, customer_key
from afterclick.features.sql import query
from afterclick.online.histories import in_batches
from afterclick.online.links import LINKS, Links, latest_links
from afterclick.online.logins import IS_LOGIN
from afterclick.online.store import OnlineHistories
from afterclick.settings import Settings

_COLUMNS = select(
    *(events.c[name] for name in ("id", "event", "user_id", "customer_id", "request_id")),
    events.c.received_at,
    events.c.timestamp,
)
# A refund is no login, and may come from a back office.
_PLACED = with_logins("""
    SELECT id, request_id, user_id, if(event <> 'refund', customer_id, NULL) AS customer_id,
        customer_id AS named, received_at AS known_at, timestamp AS time FROM logged
    UNION ALL BY NAME SELECT *, known_at AS time FROM links""")
_NAMED_AT_MOST = 5


@dataclass(frozen=True)
class Scope:
    visitors: set[str]  # all of whose events go
    customer_id: str | None = None
    links: pa.Table = field(default_factory=LINKS.empty_table)  # the customer's
    shared: set[str] = field(default_factory=set)  # devices on which another customer has logged in too
    # The server's logins on those, as instants and customers, in order.
    logins: Mapping[str, Sequence[tuple[int, str]]] = field(default_factory=dict)
    event_users: Mapping[int, str] = field(default_factory=dict)  # the events that go, of other visitors
    kept_requests: set[str] = field(default_factory=set)  # on shared devices, which remaining events name

    @property
    def histories(self) -> set[str]:
        """The rows that go, whatever they hold."""
        return self.visitors | ({customer_history_id(self.customer_id)} if self.customer_id else set())

    @property
    def noted(self) -> set[str]:
        """The ids by which later runs know what to leave out."""
        first_on = (device for device in self.shared if self._logged_in_first(device, since=0))
        return {*self.histories, *map(shared_device_id, self.shared), *map(taken_over_id, first_on)}

    @property
    def users(self) -> set[str]:
        """The `user_id` of every row that may go."""
        return self.visitors | self.shared | set(self.event_users.values())

    def takes(self, table: str, row: Mapping[Any, Any]) -> bool:
        """Whether this row of a table goes. A shared device's daily sums cannot be told apart, and stay."""
        user_id = row["user_id"]
        if user_id in self.visitors:
            return True
        if table == "requests":
            if user_id not in self.shared:
                return False
            customer_id = read_request_id(row["request_id"], user_id).customer_id
            if customer_id:
                return customer_id == self.customer_id
            return row["request_id"] not in self.kept_requests
        return row.get("id" if table == "events" else "event") in self.event_users

    def taken_from(self, device: str, base: History, since: int) -> History:
        """What stays of a shared device's base row, which holds the events known before `since`."""
        customers = {customer_key(self.customer_id or "")}
        return without_customers(base, customers, logged_in_next=self._logged_in_first(device, since))

    def _logged_in_first(self, device: str, since: int) -> bool:
        later = (customer_id for instant, customer_id in self.logins.get(device, ()) if instant >= since)
        return next(later, None) == self.customer_id


def find_scope(engine: Engine, settings: Settings, name: str, is_customer: bool | None) -> Scope:
    """`name` is a customer's id or a visitor's. A visitor who has logged in stands for their customer."""
    search = _Search(engine, settings)
    as_visitor, as_customer = search.links("user_id", [name]), search.links("customer_id", [name])
    customers = set(as_visitor["customer_id"].to_pylist())
    if is_customer is None:
        is_visitor = customers or search.is_known_visitor(name)
        if not is_visitor and not len(as_customer):  # only files that no run has read can hold them
            return Scope({name}, name)
        if is_visitor and len(as_customer) and name not in customers:
            raise InputError(f"{name!r} is both a customer and another visitor. Add --customer or --visitor.")
        is_customer = bool(len(as_customer))
    if is_customer:
        return _customer_scope(search, name)
    if len(customers) > 1:
        some = ", ".join(map(repr, sorted(customers)[:_NAMED_AT_MOST]))
        raise InputError(
            f"{len(customers):,} customers have logged in as the visitor {name!r}, such as {some}. "
            "Forget each one who asks, with --customer."
        )
    return _customer_scope(search, customers.pop()) if customers else Scope({name})


def _customer_scope(search: "_Search", customer_id: str) -> Scope:
    """On a shared device, an event without a customer goes if theirs is the login before or after it."""
    own = search.links("customer_id", [customer_id])
    devices = set(own["user_id"].to_pylist())
    everyones = search.links("user_id", devices)
    shared = set(everyones.filter(pc.field("customer_id") != customer_id)["user_id"].to_pylist())

    named = search.events("customer_id", [customer_id])
    event_users = dict(zip(named["id"].to_pylist(), named["user_id"].to_pylist(), strict=True))
    logged, kept_requests = search.events("user_id", shared), set()
    for event in query(_PLACED, logged=logged, links=everyones).filter(pc.field("id").is_valid()).to_pylist():
        if not event["named"] and customer_id in (event["last_customer"], event["next_customer"]):
            event_users[event["id"]] = event["user_id"]
        elif event["id"] not in event_users:
            kept_requests.add(event["request_id"])
    logins, in_order = (
        defaultdict(list),
        [(name, "ascending") for name in ("received_at", "timestamp", "customer_id")],
    )
    for event in logged.filter(IS_LOGIN).sort_by(in_order).to_pylist():
        logins[event["user_id"]].append((event["received_at"], event["customer_id"]))
    return Scope(devices - shared, customer_id, own, shared, logins, event_users, kept_requests)


class _Search:
    """In the database, the archive and the links of past data sets."""

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine, self._settings = engine, settings
        self._links = Links(settings).read()

    def events(self, column: str, values: Collection[str]) -> pa.Table:
        with self._engine.connect() as connection:
            rows = [
                row
                for batch in in_batches(list(values))
                for row in connection.execute(_COLUMNS.where(events.c[column].in_(batch)))
            ]
        found = [to_arrow(_COLUMNS, rows)]
        for file in archive_location(self._settings, events.name).children() if values else ():
            filesystem, path = file.resolve()
            # The schema fills in the columns that an older file lacks.
            archived = ds.dataset(path, schema_of(_COLUMNS), "parquet", filesystem)
            found.append(archived.to_table(filter=among(column, values)))
        return pa.concat_tables(found)

    def links(self, column: str, values: Collection[str]) -> pa.Table:
        logins = self.events(column, values).filter(IS_LOGIN)
        logins = logins.select(["user_id", "customer_id", "received_at"]).rename_columns(LINKS.names)
        stored = self._links.filter(among(column, values))
        return latest_links(pa.concat_tables([stored, logins]))

    def is_known_visitor(self, user_id: str) -> bool:
        return OnlineHistories(self._settings).read([user_id]) != [History()]


def among(column: str, values: Collection[str]) -> pc.Expression:
    return pc.field(column).isin(pa.array(list(values), pa.string()))
