import pytest

from afterclick.experiments.analysis import compare
from afterclick.experiments.metrics import METRICS
from afterclick.experiments.progress import StudyProgress
from afterclick.experiments.results import Lift
from afterclick.experiments.verdict import judge_experiment, judge_holdout

RUNNING, ENDED = StudyProgress(running=True, days=7), StudyProgress(running=False, days=7)
YOUNG = StudyProgress(running=True, days=2, min_days=7, wait=5)


def result(**lifts):
    """Each lift is an estimate and a half-width. Metrics that are not named show no effect."""
    spans = dict.fromkeys(METRICS, (0, 0.1)) | lifts
    by_metric = {
        name: span and Lift(lift=span[0], low=span[0] - span[1], high=span[0] + span[1])
        for name, span in spans.items()
    }
    return compare(by_metric, "ctr")


@pytest.mark.parametrize(
    ("lifts", "decision", "words"),
    [
        ({"ctr": (0.05, 0.02)}, "ship", "raises CTR by 5.0% (+3.0% to +7.0%), and no guardrail shows harm."),
        ({"ctr": (0.005, 0.002)}, "ship", "raises CTR by 0.5%"),
        ({"ctr": (0.05, 0.02), "gmv": None, "roi": None}, "ship", "too little data on GMV per user and ROI"),
        ({"ctr": (0.05, 0.02), "gmv": (-0.1, 0.05)}, "stop", "but lowers GMV per user by 10.0%"),
        ({"ctr": (0.05, 0.02), "gmv": (-0.03, 0.05)}, "ship", "no guardrail shows harm"),
        ({"revenue": (-0.1, 0.05)}, "stop", "guardrail for platform"),
        ({"ctr": (-0.05, 0.02)}, "stop", "lowers CTR by 5.0%"),
        ({"ctr": (0, 0.005)}, "stop", "does not raise CTR by even 1%"),
        ({"ctr": (0.02, 0.03)}, "continue", "about 8 more days"),
        ({"ctr": (0, 0.1)}, "continue", "months"),
        ({"ctr": (-1, 1.5)}, "continue", "-100.0%"),
        ({"ctr": None}, "continue", "too little data"),
    ],
)
def test_experiment_verdict(lifts, decision, words):
    verdict = judge_experiment({"treatment": result(**lifts)}, "ctr", RUNNING)
    assert verdict.decision == decision
    assert words in verdict.verdict
    assert verdict.winner == ("treatment" if decision == "ship" else None)


def test_the_best_treatment_that_harms_nobody_wins():
    comparisons = {
        "treatment": result(ctr=(0.03, 0.02)),
        "treatment-2": result(ctr=(0.05, 0.02)),
        "treatment-3": result(ctr=(0.09, 0.02), ctcvr=(-0.2, 0.1)),
    }
    assert judge_experiment(comparisons, "ctr", RUNNING).winner == "treatment-2"


def test_one_losing_treatment_does_not_stop_an_open_one():
    comparisons = {"treatment": result(ctr=(-0.05, 0.02)), "treatment-2": result(ctr=(0.01, 0.02))}
    assert judge_experiment(comparisons, "ctr", RUNNING).decision == "continue"
    assert judge_experiment(comparisons, "ctr", ENDED).decision == "inconclusive"


def test_harm_is_clear_only_beyond_two_percent():
    assert not result(ctr=(-0.03, 0.02)).clearly_harmful
    assert result(ctr=(-0.05, 0.02)).clearly_harmful


@pytest.mark.parametrize(
    ("ctr", "decision"),
    [
        ((0.05, 0.02), "better"),
        ((-0.05, 0.02), "worse"),
        ((0, 0.005), "inconclusive"),
        ((0, 0.1), "continue"),
    ],
)
def test_holdout_verdict(ctr, decision):
    assert judge_holdout(result(ctr=ctr), "ctr", RUNNING).decision == decision


@pytest.mark.parametrize("progress", [RUNNING, ENDED, YOUNG])
@pytest.mark.parametrize("mismatch", [None, "mismatch"])
@pytest.mark.parametrize("other", [(0.085, 0.1), (0.085, 0.02), (0, 0.005), None])
def test_harm_is_named_first_whatever_the_other_treatment_does(other, mismatch, progress):
    comparisons = {"treatment": result(ctr=other), "treatment-2": result(ctr=(-0.365, 0.16))}
    verdict = judge_experiment(comparisons, "ctr", progress, mismatch)
    assert verdict.verdict.startswith("Harm: treatment-2 lowers CTR by 36.5%")
    assert verdict.harmful == ["treatment-2"]


@pytest.mark.parametrize(
    ("ctr", "decisions"),
    [
        ((0.05, 0.02), ("continue", "continue")),
        ((0, 0.005), ("continue", "continue")),
        ((0.02, 0.021), ("continue", "continue")),
        ((-0.05, 0.02), ("stop", "worse")),
    ],
)
def test_only_harm_is_called_before_the_wait_is_over(ctr, decisions):
    comparison = result(ctr=ctr)
    verdicts = (
        judge_experiment({"treatment": comparison}, "ctr", YOUNG),
        judge_holdout(comparison, "ctr", YOUNG),
    )
    assert tuple(verdict.decision for verdict in verdicts) == decisions
    assert {verdict.days_left for verdict in verdicts} == {5 if "continue" in decisions else None}


def test_a_win_that_was_cut_short_is_inconclusive():
    verdict = judge_experiment({"treatment": result(ctr=(0.05, 0.02))}, "ctr", YOUNG._replace(running=False))
    assert (verdict.decision, verdict.winner) == ("inconclusive", None)
    assert "ended before the 7 days" in verdict.verdict


@pytest.mark.parametrize(("ctr", "decision"), [((-0.05, 0.02), "worse"), ((0.05, 0.02), "withheld")])
def test_a_mismatch_withholds_a_holdouts_verdict_unless_it_is_harm(ctr, decision):
    assert judge_holdout(result(ctr=ctr), "ctr", RUNNING, "mismatch").decision == decision
