"""The one writer of visitors' and customers' online rows, which it derives from the event log.

A row records the id of the last event in it. So bringing it up to date is safe to repeat, and whoever
does so next also adds whatever an earlier writer died before adding.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import chain

from sqlalchemy import Connection, Engine

from afterclick.data.customers import customer_of, history_id
from afterclick.db.bulk import run_with_rows
from afterclick.db.locks import holding_users
from afterclick.features.history.parts import without_parts
from afterclick.features.history.row import History
from afterclick.online.logins import Logged, customer_row, load_joined, save_joined, visitor_row
from afterclick.online.store import OnlineHistories
from afterclick.settings import Settings

USERS_PER_BATCH = 500  # a long job locks this many at a time, so that live events get their turn

# Whoever holds both took the customers' first.
_VISITORS, _CUSTOMERS = "history", "customer history"
_EVENTS_AFTER = f"""
    WITH seen (name, through) AS (VALUES {{{{rows}}}})
    SELECT {", ".join(Logged._fields)} FROM seen CROSS JOIN events WHERE {{column}} = name AND id > through"""

Rows = dict[str, History]


class HistoryWriter:
    """Rows go by their `history_id`."""

    def __init__(
        self,
        engine: Engine,
        settings: Settings,
        before_logins: Callable[[OnlineHistories], None] = lambda store: None,
    ) -> None:
        """`before_logins` raises if rows may lack their past, since a login hands one over for good."""
        self._engine = engine
        self._before_logins = before_logins
        self.store = OnlineHistories(settings)

    def update(self, history_ids: Collection[str]) -> None:
        """Add the logged events that these rows lack, and do the same for those events' customers."""
        visitors, customers = _apart(history_ids)
        rows, logged, _ = self._advance_visitors(visitors)
        customers.update(history_id("", event.customer_id) for event in logged if event.customer_id)
        self._advance_customers(customers, up_to_date=rows)

    def reset(self, bases: Mapping[str, History], since: int) -> int:
        """Make each row its base, plus its events received since. Returns how many rows changed."""
        visitors, customers = _apart(bases)
        rows, _, changed = self._advance_visitors(visitors, bases, since)
        return changed + self._advance_customers(customers, bases, since, up_to_date=rows)

    def add_archived(self, events: Mapping[str, Sequence[Logged]]) -> None:
        """Add events that have left the database. Unlike the other changes, this must not be repeated."""
        visitors, customers = _apart(events)
        with holding_users(self._engine, _VISITORS, visitors):
            self._write(
                {name: visitor_row(row, events[name])[0] for name, row in self._read(visitors).items()}
            )
        with holding_users(self._engine, _CUSTOMERS, customers) as connection:
            rows = self._read(customers)
            joined = load_joined(connection, [event for name in rows for event in events[name]])
            self._write({name: customer_row(row, events[name], joined) for name, row in rows.items()})

    def delete(self, name: str) -> None:
        with holding_users(self._engine, _CUSTOMERS if customer_of(name) else _VISITORS, [name]):
            self.store.delete(name)

    def _advance_visitors(
        self, names: set[str], bases: Mapping[str, History] | None = None, since: int = 0
    ) -> tuple[Rows, list[Logged], int]:
        """Returns the rows, the events that were added, and how many rows changed."""
        if not names:
            return {}, [], 0
        with holding_users(self._engine, _VISITORS, names) as connection:
            stored = self._read(names)
            rows, missing = _behind(connection, "user_id", stored, bases, since)
            logged, joined = list(chain(*missing.values())), dict[Logged, History]()
            if any(event.customer_id for event in logged):
                self._before_logins(self.store)
            for name, events in missing.items():
                rows[name], taken = visitor_row(rows[name], events)
                joined |= taken
            save_joined(self._engine, joined)  # before the rows forget what was unclaimed
            return rows, logged, self._write_changed(rows, stored)

    def _advance_customers(
        self, names: set[str], bases: Mapping[str, History] | None = None, since: int = 0, *, up_to_date: Rows
    ) -> int:
        if not names:
            return 0
        with holding_users(self._engine, _CUSTOMERS, names) as connection:
            stored = self._read(names)
            rows, missing = _behind(connection, "customer_id", stored, bases, since)
            logged = list(chain(*missing.values()))
            # What joins at a login is known once the visitor's row has got that far.
            self._advance_visitors(
                {
                    e.user_id
                    for e in logged
                    if e.user_id not in up_to_date or up_to_date[e.user_id].through < e.id
                }
            )
            joined = load_joined(connection, logged)
            rows |= {name: customer_row(rows[name], events, joined) for name, events in missing.items()}
            return self._write_changed(rows, stored)

    def _read(self, names: Iterable[str]) -> Rows:
        wanted = list(names)
        return dict(zip(wanted, self.store.read(wanted), strict=True)) if wanted else {}

    def _write_changed(self, rows: Rows, stored: Rows) -> int:
        changed = {name: row for name, row in rows.items() if row != stored[name]}
        self._write(changed)
        return len(changed)

    def _write(self, rows: Rows) -> None:
        if rows:
            self.store.write(rows)


def in_batches(user_ids: Sequence[str]) -> Iterator[Sequence[str]]:
    return (user_ids[start : start + USERS_PER_BATCH] for start in range(0, len(user_ids), USERS_PER_BATCH))


def histories_of_event(user_id: str, customer_id: str | None) -> set[str]:
    """The rows that it changes. An anonymous one changes none."""
    return {user_id, history_id(user_id, customer_id)} if user_id else set()


def _apart(history_ids: Iterable[str]) -> tuple[set[str], set[str]]:
    """The visitors' and the customers'."""
    customers = set(filter(customer_of, history_ids))
    return set(history_ids) - customers, customers


def _behind(
    connection: Connection, column: str, stored: Rows, bases: Mapping[str, History] | None, since: int
) -> tuple[Rows, dict[str, list[Logged]]]:
    """The rows to start from, already marked as up to date, and the events that each one lacks."""
    rows = {name: without_parts(bases[name]) if bases else row for name, row in stored.items()}
    seen = [(customer_of(name) or name, row.through) for name, row in rows.items()]
    missing = defaultdict(list)
    for event in map(Logged._make, run_with_rows(connection, _EVENTS_AFTER.format(column=column), seen)):
        missing[event.user_id if column == "user_id" else history_id("", event.customer_id)].append(event)
    rows |= {name: replace(rows[name], through=max(events).id) for name, events in missing.items()}
    return rows, {name: [e for e in events if e.received_at >= since] for name, events in missing.items()}
