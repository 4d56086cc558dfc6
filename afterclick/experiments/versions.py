"""Which model versions answered each arm's requests. Retrains and promotions give an arm several."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from sqlalchemy import Connection, null, select

from afterclick.deployment.state import HOLDOUT, Experiment, Holdout
from afterclick.eventlog.tables import totals, version_days

OTHERS = "others"  # the arm of everyone outside a holdout


class VersionRequests(NamedTuple):
    arm: str
    day: int | None  # None in an experiment, whose counts are not kept by day
    version: str
    requests: int


def read_versions(connection: Connection, study: Experiment | Holdout) -> list[VersionRequests]:
    if isinstance(study, Experiment):
        query = select(totals.c.arm, null(), totals.c.model, totals.c.requests)
        return [
            VersionRequests(*row)
            for row in connection.execute(query.where(totals.c.experiment == study.name))
        ]
    # A new period begins whenever a study starts or ends.
    days = select(version_days).where(version_days.c.period >= study.first_period)
    if study.end_period is not None:
        days = days.where(version_days.c.period < study.end_period)
    return [
        VersionRequests(HOLDOUT if row.holdout == study.name else OTHERS, row.day, row.model, row.requests)
        for row in connection.execute(days)
    ]


def version_shares(
    served: Iterable[VersionRequests], arm: str, days: range | None = None
) -> dict[str, float]:
    """Each version's share of the arm's requests, oldest version first."""
    requests = Counter[str]()
    for row in served:
        if row.arm == arm and row.requests and (days is None or row.day in days):
            requests[row.version] += row.requests
    total = requests.total()
    return {name: requests[name] / total for name in sorted(requests, key=_version_number)}


def _version_number(version: str) -> int:
    """12 for v12, and 0 for passthrough."""
    return int(version[1:]) if version[1:].isdigit() else 0
