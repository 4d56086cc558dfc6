"""Sums that reports and Prometheus read, kept in the transaction that stores what they count."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from functools import cache

from sqlalchemy import Connection, Table

from afterclick.clock import DAY
from afterclick.db.bulk import run_with_rows
from afterclick.eventlog.request_ids import ANONYMOUS, Served
from afterclick.eventlog.scenarios import scenario_labels
from afterclick.eventlog.tables import AMOUNTS, COUNTS, totals, user_days, version_days

_USER_SUMS = (*COUNTS, *AMOUNTS)
_TOTAL_SUMS = tuple(column.name for column in totals.c if not column.primary_key)

Sums = Mapping[str, float]


class Rollups:
    """Gathers one transaction's changes, and writes each row once."""

    def __init__(self) -> None:
        self._reported: dict[Served, dict[str, float]] = defaultdict(lambda: defaultdict(int))
        self._watched: dict[Served, dict[str, float]] = defaultdict(lambda: defaultdict(int))

    def add(self, served: Served, sums: Sums) -> None:
        reported, watched = self._reported[served], self._watched[served]
        for name, amount in sums.items():
            reported[name] += amount
            watched[name] += amount

    def move(self, source: Served, target: Served, sums: Sums) -> None:
        """Correct the reports. The totals stay, since Prometheus takes a fall for a restart."""
        for name, amount in sums.items():
            self._reported[source][name] -= amount
            self._reported[target][name] += amount

    def write(self, connection: Connection) -> None:
        run_with_rows(connection, _adding_to(user_days), self._user_days())
        # Last, as every writer waits for these.
        run_with_rows(connection, _adding_to(version_days), self._version_days())
        run_with_rows(connection, _adding_to(totals), self._totals(connection))

    def _of_users(self) -> list[tuple[Served, Sums]]:
        """Reports compare users, so they leave out whoever is anonymous."""
        return [(served, sums) for served, sums in self._reported.items() if served.user_id != ANONYMOUS]

    def _user_days(self) -> list[tuple[object, ...]]:
        groups: dict[tuple[object, ...], list[Served]] = defaultdict(list)
        for served, _ in self._of_users():
            groups[served.period, served.requested_at // DAY, served.user_id, *_labels(served)].append(served)
        rows = []
        for key, group in groups.items():
            times = [served.requested_at for served in group]
            rows.append((*key, min(times), max(times), *_sum([self._reported[s] for s in group], _USER_SUMS)))
        return rows

    def _version_days(self) -> list[tuple[object, ...]]:
        requests = Counter[tuple[int, int, str, str]]()
        for served, sums in self._of_users():
            if count := int(sums.get("requests", 0)):
                requests[served.period, served.requested_at // DAY, served.holdout or "", served.model] += (
                    count
                )
        return [(*key, count) for key, count in sorted(requests.items())]

    def _totals(self, connection: Connection) -> list[tuple[object, ...]]:
        label_of = scenario_labels(connection, {served.scenario or "" for served in self._watched})
        groups: dict[tuple[str, ...], list[Sums]] = defaultdict(list)
        for served, sums in self._watched.items():
            *study, scenario = _labels(served)
            groups[served.model, *study, label_of[scenario]].append(sums)
        # In key order, so that two writers cannot deadlock.
        return [(*key, *_sum(groups[key], _TOTAL_SUMS)) for key in sorted(groups)]


def _labels(served: Served) -> tuple[str, str, str, str]:
    return served.experiment or "", served.holdout or "", served.arm, served.scenario or ""


def _sum(group: list[Sums] | list[dict[str, float]], names: tuple[str, ...]) -> list[float]:
    total: dict[str, float] = defaultdict(int)
    for sums in group:
        for name, amount in sums.items():
            total[name] += amount
    return [total.get(name, 0) for name in names]


@cache
def _adding_to(table: Table) -> str:
    def combined(name: str) -> str:
        old, new = f"{table.name}.{name}", f"excluded.{name}"
        if comparison := {"first_request_at": "<", "last_request_at": ">"}.get(name):
            return f"CASE WHEN {new} {comparison} {old} THEN {new} ELSE {old} END"
        return f"{old} + {new}"

    key = ", ".join(column.name for column in table.primary_key)
    changes = ", ".join(f"{c.name} = {combined(c.name)}" for c in table.c if not c.primary_key)
    return (
        f"INSERT INTO {table.name} ({', '.join(table.c.keys())}) VALUES {{rows}} "
        f"ON CONFLICT ({key}) DO UPDATE SET {changes}"
    )
