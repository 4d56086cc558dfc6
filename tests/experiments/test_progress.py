import math
import statistics

import pytest

from afterclick.clock import DAY, HOUR
from afterclick.deployment.state import Experiment, Ramp
from afterclick.experiments import analysis
from afterclick.experiments.cohort import Cohort
from afterclick.experiments.progress import measure_progress
from benchmarks.studies import Design, simulate
from benchmarks.study_errors import replay


def experiment(share=0.5, ramps=()):
    fixed = {"name": "e", "metric": "ctr", "started_at": 0, "first_period": 1, "arms": {}, "auto_stop": False}
    return Experiment(**fixed, share=share, ramps=[Ramp(at=at, share=share) for at, share in ramps])


@pytest.mark.parametrize(
    "design",
    [Design(users=2_000, visits_a_day=3, days=21), Design(users=30_000, visits_a_day=0.01, days=21)],
    ids=["the same users return", "new users come"],
)
def test_the_forecast_for_a_narrower_interval_is_the_time_that_it_takes(design):
    def forecast(seed):
        as_of = replay(simulate(design, seed), seed)
        early, late = (analysis.daily_looks(Cohort(as_of(d * DAY)), "ctr")["treatment"] for d in (7, 21))
        now, later = early[-1].lifts["ctr"], late[-1].lifts["ctr"]
        as_narrow = (1 + now.lift) * (1 + later.high) / (1 + later.lift) - 1
        progress = measure_progress(experiment(), as_of(7 * DAY), [early], 1, 7 * DAY)
        return progress.days_to_exclude(now, [as_narrow])

    assert statistics.median(map(forecast, range(15))) == pytest.approx(14, rel=0.3)


@pytest.mark.parametrize(
    ("ramps", "days"),
    [
        ([], 14),
        ([(-DAY, 0.33), (14 * DAY + HOUR, 0.05)], 14 * 0.33 / 0.05),
        ([(0, 0.1), (10.5 * DAY, 0.5)], 10.5 / 5 + 3.5),
        ([(-2 * DAY, 0.01), (-DAY, 0.5)], 14),
    ],
    ids=["unknown", "down just now", "up", "before any traffic"],
)
def test_traffic_is_counted_in_days_at_todays_share(ramps, days):
    study = experiment(ramps[-1][1] if ramps else 0.5, ramps)
    assert math.isclose(measure_progress(study, simulate(Design(users=200), 0), [[]], 0, 15 * DAY).days, days)
