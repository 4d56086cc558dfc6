"""From intervals to one plain sentence."""

import math
from collections.abc import Iterable, Mapping

from afterclick.experiments.metrics import GUARDRAILS, METRICS
from afterclick.experiments.results import Comparison, Guardrail, Lift, SampleRatio, Verdict

# An experiment is not worth continuing once its interval rules out a gain of this size.
WORTHWHILE_GAIN = 0.01
# A treatment is clearly harmful once a whole interval lies below a loss of this size.
CLEAR_HARM = 0.02

_NEAR_TOTAL_LOSS = -0.99  # a total one has no logarithm

Lifts = Mapping[str, Lift | None]


def check_guardrails(lifts: Lifts) -> dict[str, Guardrail]:
    def check(lift: Lift | None, protects: str) -> Guardrail:
        if lift is None:
            return Guardrail(protects=protects, status="too little data")
        return Guardrail(protects=protects, status="harmed" if lift.high < 0 else "no harm shown")

    return {metric: check(lifts[metric], protects) for metric, protects in GUARDRAILS.items()}


def clear_harm(lifts: Lifts, metric: str) -> str | None:
    """What a treatment clearly harms, in words, if it does."""
    for name in (metric, *GUARDRAILS):
        if (lift := lifts[name]) and lift.high < -CLEAR_HARM:
            return _effect(name, lift)
    return None


def withheld(sample_ratio: SampleRatio, users: Mapping[str, int]) -> Verdict:
    counts = ", ".join(f"{count:,} in {arm}" for arm, count in users.items())
    sentence = (
        f"No verdict: a sample-ratio mismatch (users: {counts}; p = {sample_ratio.p_value:.1g}) "
        "means that assignment or logging is broken."
    )
    return Verdict(decision="withheld", verdict=sentence)


def judge_experiment(
    comparisons: Mapping[str, Comparison], metric: str, days: float, running: bool, readiness: float = 0
) -> Verdict:
    """Ship the best treatment that wins and harms nobody. Stop when every treatment has failed.

    `readiness` is the share that there is of the data that a first interval needs.
    """
    failures = {arm: why for arm, result in comparisons.items() if (why := _failure(result, metric))}
    if len(failures) == len(comparisons):
        reasons = "; ".join(f"{arm} {why}" for arm, why in failures.items())
        return Verdict(decision="stop", verdict=f"Stop: {reasons}.")

    hopefuls = {
        arm: lift
        for arm, result in comparisons.items()
        if arm not in failures and (lift := result.lifts[metric])
    }
    if not hopefuls:
        return _too_early(metric, days, running, readiness)
    if winners := [arm for arm, lift in hopefuls.items() if lift.low > 0]:
        arm = max(winners, key=lambda arm: hopefuls[arm].lift)
        sentence = f"Ship {arm}: it {_effect(metric, hopefuls[arm])}, and no guardrail shows harm"
        if unknown := _guardrails(comparisons[arm], "too little data"):
            sentence += f", though there is too little data on {_titles(unknown)}"
        return Verdict(decision="ship", verdict=f"{sentence}.", winner=arm)
    arm = max(hopefuls, key=lambda arm: hopefuls[arm].lift)
    return _undecided(f"the lift of {arm}", metric, hopefuls[arm], days, running)


def judge_holdout(
    comparison: Comparison, metric: str, days: float, running: bool, readiness: float = 0
) -> Verdict:
    """Say what everything shipped since the holdout began has added up to."""
    lift = comparison.lifts[metric]
    subject = "what the other users were shown"
    if harm := _harm(comparison, metric):
        return Verdict(decision="worse", verdict=f"Worse than the holdout: {subject} {harm}.")
    if lift is None:
        return _too_early(metric, days, running, readiness)
    if lift.low > 0:
        return Verdict(
            decision="better", verdict=f"Better than the holdout: {subject} {_effect(metric, lift)}."
        )
    if lift.low > -WORTHWHILE_GAIN and lift.high < WORTHWHILE_GAIN:
        sentence = (
            f"No difference from the holdout: the lift in {METRICS[metric].title} is {_interval(lift)}."
        )
        return Verdict(decision="inconclusive", verdict=sentence)
    return _undecided("the lift over the holdout", metric, lift, days, running)


def _failure(comparison: Comparison, metric: str) -> str | None:
    if harm := _harm(comparison, metric):
        return harm
    lift = comparison.lifts[metric]
    if lift and lift.low <= 0 and lift.high < WORTHWHILE_GAIN:
        title = METRICS[metric].title
        return f"does not raise {title} by even {WORTHWHILE_GAIN:.0%}, as its lift is {_interval(lift)}"
    return None


def _harm(comparison: Comparison, metric: str) -> str | None:
    primary = comparison.lifts[metric]
    if primary and primary.high < 0:
        return _effect(metric, primary)
    for name in _guardrails(comparison, "harmed"):
        if lift := comparison.lifts[name]:
            gain = f"{_effect(metric, primary)} but " if primary and primary.low > 0 else ""
            return f"{gain}{_effect(name, lift)}, which breaks a guardrail for {GUARDRAILS[name]}"
    return None


def _too_early(metric: str, days: float, running: bool, readiness: float) -> Verdict:
    lack = f"too little data to estimate {METRICS[metric].title}"
    if running and 0 < readiness < 1:
        days_left = days * (1 / readiness - 1)
        sentence = f"Keep running for {_roughly(days_left)}, or longer: there is still {lack}."
        return Verdict(decision="continue", verdict=sentence, days_left=round(days_left, 1))
    if running:
        return Verdict(decision="continue", verdict=f"Keep running: there is still {lack}.")
    return Verdict(decision="inconclusive", verdict=f"Inconclusive: it ended with {lack}.")


def _undecided(subject: str, metric: str, lift: Lift, days: float, running: bool) -> Verdict:
    finding = f"{subject} in {METRICS[metric].title}"
    if not running:
        return Verdict(
            decision="inconclusive", verdict=f"Inconclusive: {finding} ended at {_interval(lift)}."
        )
    # If the estimate holds, the interval must shrink until it excludes zero or a worthwhile gain.
    estimate, goal = math.log1p(max(lift.lift, _NEAR_TOTAL_LOSS)), math.log1p(WORTHWHILE_GAIN)
    half_width = math.log1p(lift.high) - estimate
    days_left = days * max(0.0, (half_width / max(abs(estimate), goal - estimate)) ** 2 - 1)
    sentence = f"Keep running for {_roughly(days_left)}: {finding} is {_interval(lift)} so far."
    return Verdict(decision="continue", verdict=sentence, days_left=round(days_left, 1))


def _roughly(days: float) -> str:
    if days < 1.5:
        return "about one more day"
    if days < 14:
        return f"about {days:.0f} more days"
    return f"about {days / 7:.0f} more weeks" if days < 90 else "months at this traffic"


def _guardrails(comparison: Comparison, status: str) -> list[str]:
    return [name for name, guardrail in comparison.guardrails.items() if guardrail.status == status]


def _titles(metrics: Iterable[str]) -> str:
    *others, last = (METRICS[name].title for name in metrics)
    return f"{', '.join(others)} and {last}" if others else last


def _effect(metric: str, lift: Lift) -> str:
    verb = "raises" if lift.lift > 0 else "lowers"
    return f"{verb} {METRICS[metric].title} by {abs(lift.lift):.1%} ({lift.low:+.1%} to {lift.high:+.1%})"


def _interval(lift: Lift) -> str:
    return f"{lift.lift:+.1%} ({lift.low:+.1%} to {lift.high:+.1%})"
