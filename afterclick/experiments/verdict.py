"""From intervals to one plain sentence."""

from collections.abc import Iterable, Mapping

from afterclick.experiments.metrics import GUARDRAILS, METRICS
from afterclick.experiments.progress import StudyProgress
from afterclick.experiments.results import Comparison, Decision, Guardrail, Lift, SampleRatio, Verdict
from afterclick.experiments.versions import OTHERS

# An experiment is not worth continuing once its interval rules out a gain of this size.
WORTHWHILE_GAIN = 0.01
# A treatment is clearly harmful once a whole interval lies below a loss of this size.
CLEAR_HARM = 0.02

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


def describe_mismatch(sample_ratio: SampleRatio, users: Mapping[str, int]) -> str | None:
    if not sample_ratio.mismatch:
        return None
    counts = ", ".join(f"{count:,} in {arm}" for arm, count in users.items())
    return (
        f"sample-ratio mismatch (users: {counts}; p = {sample_ratio.p_value:.1g}) "
        "means that assignment or logging is broken"
    )


def judge_experiment(
    comparisons: Mapping[str, Comparison], metric: str, progress: StudyProgress, mismatch: str | None = None
) -> Verdict:
    """Harm comes first, and is called at once. Every other finding needs sound arms and the full wait."""
    harms = {arm: why for arm, result in comparisons.items() if (why := _harm(result, metric))}
    reasons = "; ".join(f"{arm} {why}" for arm, why in harms.items())
    rest = {arm: result for arm, result in comparisons.items() if arm not in harms}
    if not rest:
        return Verdict(decision="stop", verdict=f"Stop: {reasons}.{_also(mismatch)}", harmful=list(harms))
    verdict = _withheld(mismatch) if mismatch else _judge_harmless(rest, metric, progress)
    if harms:
        still = "That goes on until the experiment is stopped. " if progress.running else ""
        verdict.verdict, verdict.harmful = f"Harm: {reasons}. {still}{verdict.verdict}", list(harms)
    return verdict


def judge_holdout(
    comparison: Comparison, metric: str, progress: StudyProgress, mismatch: str | None = None
) -> Verdict:
    """Say what everything shipped since the holdout began has added up to."""
    lift = comparison.lifts[metric]
    subject = "what the other users were shown"
    if harm := _harm(comparison, metric):
        sentence = f"Worse than the holdout: {subject} {harm}.{_also(mismatch)}"
        return Verdict(decision="worse", verdict=sentence, harmful=[OTHERS])
    if mismatch:
        return _withheld(mismatch)
    if lift is None:
        return _too_early(metric, progress)
    if lift.low > 0:
        return _after_wait(
            "better", "Better than the holdout", f"{subject} {_effect(metric, lift)}", progress
        )
    if lift.low > -WORTHWHILE_GAIN and lift.high < WORTHWHILE_GAIN:
        finding = f"the lift in {METRICS[metric].title} is {_interval(lift)}"
        return _after_wait("inconclusive", "No difference from the holdout", finding, progress)
    return _undecided("the lift over the holdout", metric, lift, progress)


def _judge_harmless(comparisons: Mapping[str, Comparison], metric: str, progress: StudyProgress) -> Verdict:
    """Ship the best treatment that wins. Stop when none can bring a worthwhile gain."""
    lifts = {arm: lift for arm, result in comparisons.items() if (lift := result.lifts[metric])}
    if winners := [arm for arm, lift in lifts.items() if lift.low > 0]:
        arm = max(winners, key=lambda arm: lifts[arm].lift)
        finding = f"{_effect(metric, lifts[arm])}, and no guardrail shows harm"
        if unknown := _guardrails(comparisons[arm], "too little data"):
            finding += f", though there is too little data on {_titles(unknown)}"
        if progress.wait:
            return _waiting(f"{arm} {finding}", progress)
        return Verdict(decision="ship", verdict=f"Ship {arm}: it {finding}.", winner=arm)
    if hopefuls := [arm for arm, lift in lifts.items() if lift.high >= WORTHWHILE_GAIN]:
        arm = max(hopefuls, key=lambda arm: lifts[arm].lift)
        return _undecided(f"the lift of {arm}", metric, lifts[arm], progress)
    if len(lifts) < len(comparisons):
        return _too_early(metric, progress)
    futile = f"does not raise {METRICS[metric].title} by even {WORTHWHILE_GAIN:.0%}, as its lift is"
    finding = "; ".join(f"{arm} {futile} {_interval(lift)}" for arm, lift in lifts.items())
    return _after_wait("stop", "Stop", finding, progress)


def _harm(comparison: Comparison, metric: str) -> str | None:
    primary = comparison.lifts[metric]
    if primary and primary.high < 0:
        return _effect(metric, primary)
    for name in _guardrails(comparison, "harmed"):
        if lift := comparison.lifts[name]:
            gain = f"{_effect(metric, primary)} but " if primary and primary.low > 0 else ""
            return f"{gain}{_effect(name, lift)}, which breaks a guardrail for {GUARDRAILS[name]}"
    return None


def _withheld(mismatch: str) -> Verdict:
    return Verdict(decision="withheld", verdict=f"No verdict: a {mismatch}.")


def _also(mismatch: str | None) -> str:
    return f" Also, a {mismatch}." if mismatch else ""


def _after_wait(decision: Decision, headline: str, finding: str, progress: StudyProgress) -> Verdict:
    if progress.wait:
        return _waiting(finding, progress)
    return Verdict(decision=decision, verdict=f"{headline}: {finding}.")


def _waiting(finding: str, progress: StudyProgress) -> Verdict:
    days = f"{progress.min_days:g} day{'' if progress.min_days == 1 else 's'}"
    if not progress.running:
        sentence = f"Inconclusive: it ended before the {days} that a verdict needs. Until then, {finding}."
        return Verdict(decision="inconclusive", verdict=sentence)
    return _keep_running(progress.wait, f", as a verdict needs {days} of traffic: so far, {finding}")


def _too_early(metric: str, progress: StudyProgress) -> Verdict:
    lack = f"too little data to estimate {METRICS[metric].title}"
    if not progress.running:
        return Verdict(decision="inconclusive", verdict=f"Inconclusive: it ended with {lack}.")
    if days := max(progress.days_to_first_interval(), progress.wait):
        return _keep_running(days, f", or longer: there is still {lack}")
    return Verdict(decision="continue", verdict=f"Keep running: there is still {lack}.")


def _undecided(subject: str, metric: str, lift: Lift, progress: StudyProgress) -> Verdict:
    finding = f"{subject} in {METRICS[metric].title}"
    if not progress.running:
        return Verdict(
            decision="inconclusive", verdict=f"Inconclusive: {finding} ended at {_interval(lift)}."
        )
    days = progress.days_to_exclude(lift, (0, WORTHWHILE_GAIN))
    return _keep_running(max(days, progress.wait), f": {finding} is {_interval(lift)} so far")


def _keep_running(days: float, why: str) -> Verdict:
    sentence = f"Keep running for {_roughly(days)}{why}."
    return Verdict(decision="continue", verdict=sentence, days_left=round(days, 1))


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
