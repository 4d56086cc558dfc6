"""Reports for a server to show. The longer one took to make, the longer it is reused."""

import threading
import time
from contextlib import suppress
from typing import NamedTuple

from afterclick.db.database import OUTAGES
from afterclick.deployment.store import Deployments
from afterclick.experiments.report import read_report
from afterclick.experiments.results import Report

_REUSE_FACTOR = 20  # so that watching a study takes a twentieth of a core
_LONGEST_REUSE_SECONDS = 600  # as a report may have been slow only because the database stalled


def reuse_seconds(seconds_to_make: float) -> float:
    return min(_REUSE_FACTOR * seconds_to_make, max(_LONGEST_REUSE_SECONDS, 2 * seconds_to_make))


class _Kept(NamedTuple):
    report: Report
    revision: int
    renew_from: float
    good_until: float


class RecentReports:
    """A report is renewed in the background, and reused meanwhile, so that regular readers do not wait."""

    def __init__(self, deployments: Deployments) -> None:
        self._deployments = deployments
        self._kept: dict[str, _Kept] = {}
        self._making = threading.Lock()

    def get(self, name: str) -> Report:
        """Of the experiment or holdout with this name."""
        kept, now = self._current(name), time.monotonic()
        if not kept or now >= kept.good_until:
            return self._renewed(name)
        if now >= kept.renew_from:
            self._kept[name] = kept._replace(renew_from=kept.good_until)
            threading.Thread(target=self._renew_early, args=(name,), name="report", daemon=True).start()
        return kept.report

    def _current(self, name: str) -> _Kept | None:
        kept = self._kept.get(name)
        return kept if kept and kept.revision == self._deployments.revision() else None

    def _renewed(self, name: str) -> Report:
        with self._making:
            kept = self._current(name)
            if kept and time.monotonic() < kept.good_until:  # made while we waited
                return kept.report
            return self._make(name)

    def _renew_early(self, name: str) -> None:
        with self._making, suppress(*OUTAGES):  # the first reader to need the report tries again
            self._make(name)

    def _make(self, name: str) -> Report:
        started, state = time.monotonic(), self._deployments.state()
        report = read_report(
            self._deployments, state, state.holdouts.get(name) or state.experiment_named(name)
        )
        reuse = reuse_seconds(time.monotonic() - started)
        self._kept[name] = _Kept(report, state.revision, started + reuse, started + 2 * reuse)
        return report
