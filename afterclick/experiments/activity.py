"""What the users of one study did, read from the event log's daily sums."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from sqlalchemy import ColumnElement, Connection, Double, Engine, Select, case, cast, func, select

from afterclick.clock import DAY
from afterclick.db.arrow import schema_of
from afterclick.db.database import reading
from afterclick.deployment.state import HOLDOUT, Experiment, Holdout
from afterclick.eventlog.attribution import WINDOW
from afterclick.eventlog.tables import AMOUNTS, COUNTS, orders, user_days
from afterclick.experiments.metrics import METRICS, sums_behind
from afterclick.experiments.statistics import Column
from afterclick.experiments.versions import OTHERS, VersionRequests, read_versions

CUPED_DAYS = 14
NO_SCENARIO = -1

_LOGGED = tuple(name for name in (*COUNTS, *AMOUNTS) if name in {"requests", *sums_behind(METRICS)})
SUMS = (*_LOGGED, "triggered_impressions", "total_gmv")
_ROWS_AT_ONCE = 300  # few enough to be freed before the garbage collector looks, which halves the time

Indices = NDArray[np.integer[Any]]
Rows = Indices | slice
EVERY_ROW = slice(None)


@dataclass(frozen=True, kw_only=True)
class StudyActivity:
    """Rows of sums, each of one user on one day. A user may have any number of rows, and has one arm."""

    arms: list[str]  # the baseline first
    scenarios: list[str]
    first_request_at: int
    last_request_at: int
    versions: Sequence[VersionRequests] = ()
    # A value for each user:
    arm: Indices
    first_day: Indices
    before: dict[str, Column]
    # A value for each row:
    user: Indices
    day: Indices
    scenario: Indices
    sums: dict[str, Column]

    def per_user(self, names: Iterable[str], rows: Rows = EVERY_ROW) -> dict[str, Column]:
        owners = self.user[rows]
        return {name: _sum_by(owners, self.sums[name][rows], len(self.arm)) for name in names}

    def per_arm(self, values: NDArray[Any]) -> dict[str, float]:
        """The sums of a value that each user has."""
        return dict(zip(self.arms, _sum_by(self.arm, values, len(self.arms)).tolist(), strict=True))

    @property
    def days(self) -> float:
        return (self.last_request_at - self.first_request_at) / DAY

    @cached_property
    def request_days(self) -> Indices:
        """The days on which anyone made a request, in order."""
        return np.unique(self.day[self.scenario != NO_SCENARIO])


def read_activity(engine: Engine, study: Experiment | Holdout) -> StudyActivity:
    arms = list(study.arms) if isinstance(study, Experiment) else [HOLDOUT, OTHERS]
    with reading(engine) as connection:
        rows = _fetch(connection, _during(study))
        start = pc.min(rows["first_request_at"]).as_py() or study.started_at
        since_day = start // DAY - CUPED_DAYS
        earlier = _fetch(connection, _before(study, since_day))
        bought = _fetch(connection, _orders(connection, study, since_day * DAY))
        versions = read_versions(connection, study)

    user_ids = pc.unique(rows["user_id"])
    users = len(user_ids)
    user = _index(rows["user_id"], user_ids)
    # A member stays in the holdout even if the champion once stood in for its model.
    arm = np.full(users, len(arms) - 1)
    np.minimum.at(arm, user, _index(rows["arm"], pa.array(arms)))
    enrolled_at = np.full(users, np.iinfo(np.int64).max)
    np.minimum.at(enrolled_at, user, rows["first_request_at"].to_numpy())

    earlier, bought = (table.filter(pc.is_in(table["user_id"], user_ids)) for table in (earlier, bought))
    earlier_user, buyer = _index(earlier["user_id"], user_ids), _index(bought["user_id"], user_ids)
    bought_at, value = bought["timestamp"].to_numpy(), bought["value"].to_numpy()
    before = {name: _sum_by(earlier_user, column, users) for name, column in _columns(earlier).items()}
    before["total_gmv"] = _sum_by(buyer, value * (bought_at < start), users)

    # Each order since its buyer enrolled becomes a row of its own, with nothing in it but total GMV.
    counted = bought_at >= enrolled_at[buyer]
    extra = (0, int(counted.sum()))
    sums = {name: np.pad(column, extra) for name, column in _columns(rows).items()}
    sums["total_gmv"] = np.pad(value[counted], (len(rows), 0))
    scenarios = pc.unique(rows["scenario"])
    return StudyActivity(
        arms=arms,
        scenarios=scenarios.to_pylist(),
        first_request_at=start,
        last_request_at=pc.max(rows["last_request_at"]).as_py() or start,
        versions=versions,
        arm=arm,
        first_day=enrolled_at // DAY,
        before=before,
        user=np.concatenate([user, buyer[counted]]),
        day=np.concatenate([rows["day"].to_numpy(), bought_at[counted] // DAY]),
        scenario=np.pad(_index(rows["scenario"], scenarios), extra, constant_values=NO_SCENARIO),
        sums=sums,
    )


def _logged(name: str) -> ColumnElement[Any]:
    """GMV is after refunds. Sums of floats can leave a trace of what was refunded in whole."""
    table = user_days.c
    if name != "gmv":
        return table[name]
    return case((table.gmv - table.refunded > 1e-9 * table.refunded, table.gmv - table.refunded), else_=0.0)


def _during(study: Experiment | Holdout) -> Select[Any]:
    table = user_days.c
    place = (table[name] for name in ("user_id", "day", "scenario", "first_request_at", "last_request_at"))
    query = select(*place, *(_logged(name).label(name) for name in _LOGGED))
    query = query.where(table.period >= study.first_period)
    if study.end_period is not None:
        query = query.where(table.period < study.end_period)
    if isinstance(study, Experiment):
        return query.add_columns(table.arm).where(table.experiment == study.name)
    return query.add_columns(case((table.holdout == study.name, HOLDOUT), else_=OTHERS).label("arm"))


def _before(study: Experiment | Holdout, since_day: int) -> Select[Any]:
    table = user_days.c
    sums = (cast(func.sum(_logged(name)), Double).label(name) for name in _LOGGED)
    # Naming each period lets the primary key skip straight to the days wanted.
    recent = table.period.in_(range(study.first_period)) & (table.day >= since_day)
    return select(table.user_id, *sums).where(recent).group_by(table.user_id)


def _orders(connection: Connection, study: Experiment | Holdout, since: int) -> Select[Any]:
    kept = (orders.c.value - orders.c.refunded).label("value")
    query = select(orders.c.user_id, orders.c.timestamp, kept).where(orders.c.timestamp >= since)
    if study.ended_at is None:
        return query
    # Attributed GMV goes on growing for this long after the end, and the total must contain it.
    return query.where(orders.c.timestamp <= study.ended_at + WINDOW.get(connection))


def _fetch(connection: Connection, query: Select[Any]) -> pa.Table:
    """A query's result, which never exists all at once as Python objects."""
    schema = schema_of(query)
    result = connection.execute(query, execution_options={"yield_per": _ROWS_AT_ONCE})
    batches = [pa.record_batch(list(zip(*rows, strict=True)), schema=schema) for rows in result.partitions()]
    return pa.Table.from_batches(batches, schema).combine_chunks()


def _columns(table: pa.Table) -> dict[str, Column]:
    columns = {name: table[name].to_numpy().astype(np.float64) for name in _LOGGED}
    return columns | {"triggered_impressions": columns["similar_impressions"] + columns["cross_impressions"]}


def _index(values: pa.ChunkedArray, among: pa.Array) -> Indices:
    return np.asarray(pc.index_in(values, among), np.intp)


def _sum_by(user: Indices, values: Column, users: int) -> Column:
    return np.bincount(user, values, minlength=users).astype(np.float64, copy=False)
