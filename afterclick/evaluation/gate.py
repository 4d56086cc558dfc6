"""Decide from an evaluation whether a model may go live.

A new recipe has to show that it is good enough. A retrain passes unless it is shown to be worse, since
refusing it would only keep a staler model of the same recipe live.
"""

import math

from afterclick.config.gate import GateConfig
from afterclick.evaluation.lists.evidence import FEWEST_CASES
from afterclick.evaluation.results import (
    CHAMPION,
    Decision,
    Estimate,
    Evaluation,
    GateCheck,
    ListBaseline,
    Lists,
)

# Whether a check passed (None if it does not apply), and a sentence that says why.
_Outcome = tuple[bool | None, str]

_FEWEST_PURCHASES = 30


def decide(evaluation: Evaluation, config: GateConfig, *, is_retrain: bool = False) -> Decision:
    quality = {"auc": _auc, "champion": _champion, "calibration": _calibration, "slices": _slices}
    if is_retrain and evaluation.champion and evaluation.champion.difference:
        quality = {
            "auc": _auc_of_retrain,
            "champion": _predecessor,
            "calibration": _calibration_of_retrain,
            "slices": _slices_of_retrain,
        }
    if evaluation.sales:
        quality["purchases"] = _purchases_of_retrain if is_retrain else _purchases
    quality["lists"] = _lists_of_retrain if is_retrain else _lists
    if evaluation.sampled and _has_better_lists(evaluation, config):
        quality |= {"champion": _champion_with_better_lists, "slices": _slices_with_better_lists}
    if evaluation.refit:
        quality["refit"] = _refit
    outcomes = {
        name: check(evaluation, config) if config.enabled else (None, "gate.enabled is false.")
        for name, check in quality.items()
    }
    outcomes["bundle"] = _bundle(evaluation)
    checks = [
        GateCheck(name=name, passed=passed, detail=detail) for name, (passed, detail) in outcomes.items()
    ]
    if refusals := [check.detail for check in checks if check.passed is False]:
        return Decision(passed=False, reasons=refusals, checks=checks)
    reason = "It passed the gate." if config.enabled else "The gate's quality checks are turned off."
    return Decision(passed=True, reasons=[reason], checks=checks)


def _auc(evaluation: Evaluation, config: GateConfig) -> _Outcome:
    auc = evaluation.auc
    if auc is None:
        return False, "Test AUC is undefined: the test window needs both clicked and unclicked impressions."
    if auc.value < config.min_auc:
        return False, f"Test AUC {auc.value:.4f} is below gate.min_auc ({config.min_auc})."
    if auc.low <= 0.5 < config.min_auc:
        return False, f"Test AUC {auc.value:.4f} could be chance: its lower bound is {auc.low:.4f}."
    return True, f"Test AUC {auc.value:.4f} clears gate.min_auc ({config.min_auc})."


def _champion(evaluation: Evaluation, config: GateConfig) -> _Outcome:
    champion = evaluation.champion
    if champion is None:
        return None, evaluation.no_champion or "There is no trained champion to compare with."
    if champion.difference is None:
        return False, (
            f"It cannot be compared with {champion.version}: the {champion.impressions:,} test impressions "
            f"later than the data of {champion.version} do not include both clicked and unclicked ones. "
            "Move the test window later."
        )
    difference = champion.difference
    passed = difference.low > -config.margin
    return passed, (
        f"Its AUC differs from that of {champion.version} by {difference.value:+.4f} on "
        f"{champion.impressions:,} impressions; the lower bound, {difference.low:+.4f}, is "
        f"{'within' if passed else 'beyond'} gate.margin ({config.margin})."
    )


def _calibration(evaluation: Evaluation, config: GateConfig) -> _Outcome:
    error, test = evaluation.calibration_error, evaluation.test
    if evaluation.sampled:
        return None, "The negatives are sampled, so scores are not click probabilities."
    if error is None:
        return None, "The test window has no clicks."
    passed = error <= config.calibration_error
    return passed, (
        f"It predicts a CTR of {test.predicted_ctr:.2%} where {test.observed_ctr:.2%} was observed; its "
        f"calibration error, {error:.3f}, is {'within' if passed else 'above'} gate.calibration_error "
        f"({config.calibration_error})."
    )


def _slices(evaluation: Evaluation, config: GateConfig, noise: float = 0) -> _Outcome:
    large = {
        s.name: (s.difference, max(config.slice_margin, noise / math.sqrt(s.share)))
        for s in evaluation.slices
        if s.difference and s.share >= config.slice_share
    }
    if not large:
        return None, "No large slice can be compared with a champion."
    regressed = [
        f"{name} ({difference.value:+.4f})"
        for name, (difference, margin) in large.items()
        if _is_worse(difference, margin)
    ]
    if regressed:
        return False, (
            f"AUC falls by more than gate.slice_margin ({config.slice_margin}) on: {', '.join(regressed)}."
        )
    return True, f"No large slice regresses ({', '.join(large)})."


def _auc_of_retrain(evaluation: Evaluation, config: GateConfig) -> _Outcome:
    """A small test window puts a good model below the floor now and then; broken data puts it far below."""
    auc, champion = evaluation.auc, evaluation.champion
    assert auc and champion
    if auc.value >= config.min_auc:
        return True, f"Test AUC {auc.value:.4f} clears gate.min_auc ({config.min_auc})."
    usual = max(config.min_auc, champion.earlier_auc or 0)
    passed = auc.value + 2 * _noise(evaluation) >= usual
    return passed, (
        f"Test AUC {auc.value:.4f} is below gate.min_auc ({config.min_auc}), "
        f"{'but within' if passed else 'and beyond'} chance of {usual:.4f}."
    )


def _predecessor(evaluation: Evaluation, config: GateConfig) -> _Outcome:
    champion = evaluation.champion
    assert champion and champion.difference
    margin = max(config.margin, _noise(evaluation))
    passed = not _is_worse(champion.difference, margin)
    limit = "gate.margin" if margin == config.margin else "what so few test clicks can show"
    return passed, (
        f"Its AUC differs from that of {champion.version} by {champion.difference.value:+.4f} on "
        f"{champion.impressions:,} impressions, which is {'no' if passed else 'a'} sure loss beyond {limit} "
        f"({margin:.3g})."
    )


def _calibration_of_retrain(evaluation: Evaluation, config: GateConfig) -> _Outcome:
    """When the click rate itself has moved, the live model is as far off."""
    passed, detail = _calibration(evaluation, config)
    champion, error = evaluation.champion, evaluation.calibration_error
    assert champion
    if passed is False and error and champion.calibration_error is not None:
        passed = error <= champion.calibration_error + config.calibration_error / 2
        detail += f" That of {champion.version} is {champion.calibration_error:.3f}."
    return passed, detail


def _slices_of_retrain(evaluation: Evaluation, config: GateConfig) -> _Outcome:
    return _slices(evaluation, config, 2 * _noise(evaluation))  # twice, as each slice is one more chance


def _noise(evaluation: Evaluation) -> float:
    """How roughly this test measures an AUC. Two seeds differ more on a small log, in step with it."""
    return evaluation.auc.high - evaluation.auc.value if evaluation.auc else 0


def _is_worse(difference: Estimate, margin: float) -> bool:
    return difference.value < -margin and difference.high < 0


def _purchases(evaluation: Evaluation, config: GateConfig, noise: float = 0) -> _Outcome:
    """Purchases are too few for a model to prove that it is no worse, so only a sure loss refuses it."""
    sales, champion = evaluation.sales, evaluation.champion
    assert sales
    if sales.auc is None or sales.purchases < _FEWEST_PURCHASES:
        return None, f"{sales.purchases} test purchases are too few to judge; it takes {_FEWEST_PURCHASES}."
    figures = f"Its AUC for {evaluation.objective} is {sales.auc.value:.4f} on {sales.purchases:,} purchases"
    leads = {"its click scores": sales.over_clicks, champion.version if champion else "": sales.over_champion}
    margin = max(config.margin, config.sampled_margin * evaluation.sampled, noise)
    losses = [
        f"{name} ({lead.value:+.4f})" for name, lead in leads.items() if lead and _is_worse(lead, margin)
    ]
    if losses:
        return False, f"{figures}, which is a sure loss beyond {margin:.3g} against {' and '.join(losses)}."
    against = " and ".join(f"{lead.value:+.4f} against {name}" for name, lead in leads.items() if lead)
    return True, f"{figures}: {against}."


def _purchases_of_retrain(evaluation: Evaluation, config: GateConfig) -> _Outcome:
    auc = evaluation.sales and evaluation.sales.auc
    return _purchases(evaluation, config, auc.high - auc.value if auc else 0)


def _judged_lists(evaluation: Evaluation) -> Lists | None:
    """A model that was asked for sales may give up clicks for them."""
    return evaluation.sales.lists if evaluation.sales else evaluation.lists


def _lists(evaluation: Evaluation, config: GateConfig, only: str | None = None) -> _Outcome:
    """With `only`, no other baseline can refuse the model."""
    lists, weighted = _judged_lists(evaluation), f" for {evaluation.objective}" if evaluation.sales else ""
    if lists is None:
        if evaluation.bundle_fault:
            return None, "The bundle gives no lists to measure."
        wanted = "purchase" if evaluation.sales else "click or order"
        return None, f"The test window has no {wanted} that our lists did not cause."
    figures = f"Its lists have hit {lists.hit:.3f} and MRR {lists.mrr:.3f}{weighted} on {lists.cases:,} cases"
    if reason := lists.inconclusive if config.lists else "gate.lists is false":
        return None, f"{figures}. That only informs: {reason}."
    losses = {
        name: f"{_name_of(name, evaluation)} ({loss})"
        for name, baseline in lists.baselines.items()
        if baseline.cases >= FEWEST_CASES and (loss := _clear_losses(baseline, config))
    }
    if not losses:
        return True, f"{figures}, and are not clearly below any baseline's."
    detail = f"{figures}, and are clearly below those of {' and '.join(losses.values())}."
    if only and only not in losses:
        return True, f"{detail} A retrain has only to keep up with {_name_of(only, evaluation)}."
    return False, detail


def _lists_of_retrain(evaluation: Evaluation, config: GateConfig) -> _Outcome:
    """If the live model trails a baseline as well, a refusal would not put that right."""
    return _lists(evaluation, config, CHAMPION if _champions_lists(evaluation, config) else None)


def _clear_losses(baseline: ListBaseline, config: GateConfig) -> str:
    figures = {"hit": (baseline.hit, baseline.hit_difference), "MRR": (baseline.mrr, baseline.mrr_difference)}
    return ", ".join(
        f"{name} {difference.value:+.3f}"
        for name, (theirs, difference) in figures.items()
        if _is_worse(difference, config.list_margin * theirs)
    )


def _name_of(baseline: str, evaluation: Evaluation) -> str:
    champion = evaluation.champion
    return champion.version if baseline == CHAMPION and champion else baseline.replace("_", "-")


def _champions_lists(evaluation: Evaluation, config: GateConfig) -> ListBaseline | None:
    """None unless the comparison counts."""
    lists = _judged_lists(evaluation)
    champion = lists.baselines.get(CHAMPION) if lists and config.lists and not lists.inconclusive else None
    return champion if champion and champion.cases >= FEWEST_CASES else None


def _has_better_lists(evaluation: Evaluation, config: GateConfig) -> bool:
    """Both figures are above the champion's, or one is clearly so."""
    champion = _champions_lists(evaluation, config)
    if not (champion and evaluation.champion and evaluation.champion.difference):
        return False
    hit, mrr = champion.hit_difference, champion.mrr_difference
    return min(hit.value, mrr.value) > 0 or max(hit.low, mrr.low) > 0


def _champion_with_better_lists(evaluation: Evaluation, config: GateConfig) -> _Outcome:
    """Telling a click from a few random items is not the job, so only a large loss at it shows a fault."""
    champion = evaluation.champion
    assert champion and champion.difference
    margin = max(config.margin, config.sampled_margin)
    passed = not _is_worse(champion.difference, margin)
    return passed, (
        f"Its lists are better than those of {champion.version}. Its AUC against sampled negatives differs "
        f"by {champion.difference.value:+.4f}, which is {'no' if passed else 'a'} sure loss beyond "
        f"{'gate.sampled_margin' if margin == config.sampled_margin else 'gate.margin'} ({margin})."
    )


def _slices_with_better_lists(evaluation: Evaluation, config: GateConfig) -> _Outcome:
    return None, "The negatives are sampled, and its lists are better than the champion's."


def _refit(evaluation: Evaluation, config: GateConfig) -> _Outcome:
    refit = evaluation.refit
    assert refit
    if refit.auc is None or refit.judged_auc is None:
        return None, "The test window does not have both clicked and unclicked impressions."
    if refit.auc < refit.judged_auc - config.slice_margin:
        return False, (
            f"Learning from the last days made it worse: on those same days, its AUC went from "
            f"{refit.judged_auc:.4f} to {refit.auc:.4f}."
        )
    error = None if evaluation.sampled else refit.calibration_error
    if error is not None and error > config.calibration_error:
        return False, (
            f"After learning from the last days, its calibration error, {error:.3f}, is above "
            f"gate.calibration_error ({config.calibration_error})."
        )
    return True, "It went on to learn from the validation and test requests, and is still sound."


def _bundle(evaluation: Evaluation) -> _Outcome:
    if evaluation.bundle_fault:
        return False, f"The bundle does not answer: {evaluation.bundle_fault}."
    return True, "The bundle loads and answers."
