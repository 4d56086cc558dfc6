"""How far a study has come, and how many more days it needs."""

import math
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from afterclick.clock import DAY
from afterclick.deployment.state import Experiment, Holdout, Ramp
from afterclick.experiments.activity import StudyActivity
from afterclick.experiments.results import Lift, Look

_NEAR_TOTAL_LOSS = -0.99  # a total one has no logarithm
_NARROWEST = 1e-9


class StudyProgress(NamedTuple):
    running: bool
    days: float  # how long the traffic so far would have taken at today's share
    min_days: float = 0
    wait: float = 0  # what is left of `min_days`
    readiness: float = 0  # the share that there is of the data that a first interval needs
    persistent: float = 0  # the share of the variance that more visits by the same users do not remove

    def days_to_first_interval(self) -> float:
        """Zero where there is nothing to estimate it from."""
        return self.days * (1 / self.readiness - 1) if 0 < self.readiness < 1 else 0

    def days_to_exclude(self, lift: Lift, bounds: Iterable[float]) -> float:
        """Until the interval is narrow enough to exclude any of these lifts, if the estimate holds."""
        distance = max(abs(math.log1p(bound) - _log(lift.lift)) for bound in bounds)
        variance = min(1.0, (distance / _half_width(lift)) ** 2)  # as a share of today's
        # Even the persistent part yields to new users in the end, which we put at the cube root of time.
        growth = variance**-3
        if variance > self.persistent:
            growth = min(growth, (1 - self.persistent) / (variance - self.persistent))
        return self.days * (growth - 1)


def measure_progress(
    study: Experiment | Holdout,
    activity: StudyActivity,
    timelines: Iterable[Sequence[Look]],
    readiness: float,
    now: int,
) -> StudyProgress:
    # A quiet night counts towards the wait, but idle days after the last request do not.
    age = activity.days + min(1.0, max(0, now - activity.last_request_at) / DAY)
    days = _days_at_todays_share(study, activity)
    return StudyProgress(
        running=study.running,
        days=max(days.values(), default=0),
        min_days=study.min_days,
        wait=max(0.0, study.min_days - age) if days else study.min_days,
        readiness=readiness,
        persistent=max(_persistent_share(timeline, study.metric, days) for timeline in timelines),
    )


def _days_at_todays_share(study: Experiment | Holdout, activity: StudyActivity) -> dict[int, float]:
    """The running total, by day of the study from 1. A day without requests says nothing about their pace."""
    days = activity.request_days
    if not len(days):
        return {}
    first, last = activity.first_request_at, activity.last_request_at
    ramps = (isinstance(study, Experiment) and study.ramps) or [Ramp(at=first, share=study.share)]
    changes = [first, *(min(max(ramp.at, first), last) for ramp in ramps[1:]), last]
    exposure = sum(
        ramp.share * (np.clip((days + 1) * DAY, start, end) - np.clip(days * DAY, start, end))
        for ramp, start, end in zip(ramps, changes[:-1], changes[1:], strict=True)
    )
    totals = np.cumsum(exposure) / (study.share * DAY)
    return dict(zip((days - days[0] + 1).tolist(), totals.tolist(), strict=True))


def _persistent_share(timeline: Sequence[Look], metric: str, days: dict[int, float]) -> float:
    """From a fit of variance = a + b / days, over the looks since the study had a quarter of its traffic."""
    widths = {
        max(total for day, total in days.items() if day <= look.days): _half_width(lift)
        for look in timeline
        if (lift := look.lifts[metric])
    }
    recent = {total: width for total, width in widths.items() if total > max(widths) / 4}
    if len(recent) < 3:
        return 0
    variances = np.square(list(recent.values()))
    _, constant = np.polyfit(max(recent) / np.array(list(recent)), variances / variances[-1], 1)
    return float(np.clip(constant, 0, 1))


def _half_width(lift: Lift) -> float:
    return max(_log(lift.high) - _log(lift.lift), _NARROWEST)


def _log(lift: float) -> float:
    return math.log1p(max(lift, _NEAR_TOTAL_LOSS))
