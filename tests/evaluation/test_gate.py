import pytest

from afterclick.config.gate import GateConfig
from afterclick.evaluation.gate import decide
from afterclick.evaluation.results import (
    Champion,
    Estimate,
    Evaluation,
    ListBaseline,
    Lists,
    Metrics,
    Refit,
    Sales,
    Slice,
)


def around(value, spread=0.003):
    return Estimate(value=value, low=value - spread, high=value + spread)


def champion(difference):
    return Champion(
        version="v1", impressions=9000, auc=0.7, challenger_auc=0.7, difference=difference, roc=[]
    )


def new_users(difference, share=0.2):
    return [Slice(name="new users", impressions=1800, share=share, auc=0.6, difference=difference)]


GOOD = Evaluation(
    label="din",
    test=Metrics(
        impressions=9000,
        clicks=900,
        auc=0.7,
        user_auc=0.7,
        request_auc=0.7,
        log_loss=0.3,
        predicted_ctr=0.1,
        observed_ctr=0.1,
    ),
    auc=around(0.7),
    purchase_auc=None,
    sampled=False,
    roc=[],
    calibration=[],
    calibration_error=0.05,
    slices=new_users(around(0)),
    champion=champion(around(0)),
    no_champion=None,
    drift=[],
    bundle_fault=None,
    predictions="predictions.parquet",
)

REFUSED = {
    "gate.min_auc": {"auc": around(0.54)},
    "could be chance": {"auc": around(0.58, spread=0.1)},
    "undefined": {"auc": None},
    "by -0.0200": {"champion": champion(around(-0.02))},
    "the lower bound, -0.0150": {"champion": champion(around(0.005, spread=0.02))},
    "cannot be compared with v1": {"champion": champion(None)},
    "gate.calibration_error": {"calibration_error": 0.3},
    "new users (-0.0500)": {"slices": new_users(around(-0.05))},
}
ALLOWED = {
    "as good as the champion": {},
    "a little worse": {"champion": champion(around(-0.005))},
    "the first model": {"champion": None, "slices": new_users(None)},
    "sampled negatives": {"sampled": True, "calibration_error": 3},
    "a small slice regresses": {"slices": new_users(around(-0.05), share=0.01)},
    "a slice falls by chance": {"slices": new_users(around(-0.05, spread=0.06))},
    "a slice falls a little": {"slices": new_users(around(-0.01))},
}


@pytest.mark.parametrize("words", REFUSED)
def test_each_fault_is_refused_with_its_reason(words):
    decision = decide(GOOD.model_copy(update=REFUSED[words]), GateConfig())
    assert not decision.passed
    assert [words in reason for reason in decision.reasons] == [True]


@pytest.mark.parametrize("case", ALLOWED)
def test_passes(case):
    assert decide(GOOD.model_copy(update=ALLOWED[case]), GateConfig()).passed


@pytest.mark.parametrize("words", REFUSED)
def test_a_disabled_gate_skips_quality(words):
    assert decide(GOOD.model_copy(update=REFUSED[words]), GateConfig(enabled=False)).passed


def test_a_disabled_gate_still_needs_a_bundle_that_answers():
    decision = decide(GOOD.model_copy(update={"bundle_fault": "IndexError"}), GateConfig(enabled=False))
    assert not decision.passed
    assert "IndexError" in decision.reason


def small_shop(auc, difference, **more):
    """An AUC is known to within 0.04 here, and its difference from the champion's to within 0.015."""
    live = champion(around(difference, spread=0.015)).model_copy(update={"earlier_auc": 0.6, **more})
    return {"auc": around(auc, spread=0.04), "champion": live}


RETRAIN_ALLOWED = {
    "as good, on a small test": small_shop(0.7, 0),
    "an unlucky seed": small_shop(0.7, -0.025),
    "an unlucky test, on which the live model does no better": small_shop(0.54, 0),
    "an unlucky slice": small_shop(0.7, 0) | {"slices": new_users(around(-0.08, spread=0.04))},
    "the click rate moved for both": small_shop(0.7, 0, calibration_error=0.38) | {"calibration_error": 0.4},
}
RETRAIN_REFUSED = {
    "a sure loss beyond gate.margin": {"champion": champion(around(-0.02))},
    "a sure loss beyond what so few test clicks can show": small_shop(0.64, -0.06),
    "beyond chance of 0.6000": small_shop(0.5, 0),
    "That of v1 is 0.050": small_shop(0.7, 0, calibration_error=0.05) | {"calibration_error": 0.4},
    "new users (-0.0500)": {"slices": new_users(around(-0.05))},
    "cannot be compared with v1": {"champion": champion(None)},
    "made it worse": {"refit": Refit(auc=0.6, judged_auc=0.7, calibration_error=0)},
    "its calibration error, 0.400": {"refit": Refit(auc=0.7, judged_auc=0.7, calibration_error=0.4)},
}


@pytest.mark.parametrize("case", RETRAIN_ALLOWED)
def test_a_retrain_passes_where_a_new_recipe_would_have_too_little_to_show(case):
    evaluation = GOOD.model_copy(update=RETRAIN_ALLOWED[case])
    assert decide(evaluation, GateConfig(), is_retrain=True).passed
    assert not decide(evaluation, GateConfig()).passed


@pytest.mark.parametrize("words", RETRAIN_REFUSED)
def test_a_retrain_that_is_shown_to_be_worse_is_refused(words):
    decision = decide(GOOD.model_copy(update=RETRAIN_REFUSED[words]), GateConfig(), is_retrain=True)
    assert [words in reason for reason in decision.reasons] == [True]


def with_lists(*, inconclusive=None, cases=2000, **leads):
    """Each lead is of hit and of MRR over a baseline that has 0.5 and 0.2, and is known to within 0.008."""
    figures = {"cases": cases, "hit": 0.5, "mrr": 0.2, "coverage": 900, "variety": 0.9}
    baselines = {
        name: ListBaseline(**figures, hit_difference=around(hit, 0.008), mrr_difference=around(mrr, 0.008))
        for name, (hit, mrr) in (
            {"bestsellers": (0.4, 0.1), "co_counts": (0, 0), "champion": (0, 0)} | leads
        ).items()
    }
    lists = Lists(**figures, inconclusive=inconclusive, baselines=baselines)
    return GOOD.model_copy(update={"lists": lists, "sampled": True})


@pytest.mark.parametrize(
    ("leads", "words"),
    [
        ({"bestsellers": (-0.05, 0)}, "bestsellers (hit -0.050)"),
        ({"co_counts": (0.01, -0.02)}, "co-counts (MRR -0.020)"),
        ({"champion": (-0.05, -0.02)}, "v1 (hit -0.050, MRR -0.020)"),
    ],
)
def test_lists_clearly_below_any_baseline_are_refused_unless_they_only_inform(leads, words):
    assert [words in reason for reason in decide(with_lists(**leads), GateConfig()).reasons] == [True]
    assert decide(with_lists(**leads), GateConfig(lists=False)).passed
    assert decide(with_lists(**leads, inconclusive="too few"), GateConfig()).passed
    assert decide(with_lists(**leads, cases=100), GateConfig()).passed


def test_lists_pass_within_the_margin_or_within_chance():
    assert decide(with_lists(champion=(-0.02, 0)), GateConfig()).passed
    assert decide(with_lists(champion=(-0.007, -0.007)), GateConfig(list_margin=0)).passed


def test_a_retrains_lists_need_only_keep_up_with_the_live_models():
    assert decide(with_lists(co_counts=(-0.1, 0)), GateConfig(), is_retrain=True).passed
    assert not decide(with_lists(champion=(-0.1, 0)), GateConfig(), is_retrain=True).passed


@pytest.mark.parametrize("is_retrain", [False, True])
def test_better_lists_outweigh_a_slightly_lower_auc_against_sampled_negatives(is_retrain):
    def passes(evaluation, loss=0.02, **more):
        lower = {"champion": champion(around(-loss)), "slices": new_users(around(-0.05)), **more}
        return decide(evaluation.model_copy(update=lower), GateConfig(), is_retrain=is_retrain).passed

    better = with_lists(champion=(0.02, 0))
    assert passes(better)
    assert not passes(better, loss=0.08)
    assert not passes(better, sampled=False)
    assert not passes(with_lists())
    assert not passes(with_lists(champion=(0.02, 0), inconclusive="its own candidates"))


def for_gmv(evaluation=GOOD, **changes):
    """Its AUC for GMV is known to within 0.03."""
    leads = {"over_clicks": around(0.01), "over_champion": around(0.01)}
    sales = Sales(purchases=300, predicted_purchases=290, auc=around(0.7, 0.03), lists=None, **leads)
    return evaluation.model_copy(update={"objective": "gmv", "sales": sales.model_copy(update=changes)})


@pytest.mark.parametrize(("lead", "words"), [("over_champion", "v1"), ("over_clicks", "its click scores")])
def test_an_order_that_is_surely_worse_for_its_objective_is_refused(lead, words):
    worse = {lead: around(-0.02)}
    (reason,) = decide(for_gmv(**worse), GateConfig()).reasons
    assert f"against {words} (-0.0200)" in reason
    assert decide(for_gmv(**worse, purchases=20), GateConfig()).passed
    assert decide(for_gmv(**{lead: around(-0.02, 0.03)}), GateConfig()).passed
    assert decide(for_gmv(**worse), GateConfig(), is_retrain=True).passed
    assert not decide(for_gmv(**{lead: around(-0.05)}), GateConfig(), is_retrain=True).passed


def test_lists_may_give_up_clicks_for_their_objective_but_not_sales():
    good, bad = with_lists(champion=(0.05, 0.02)), with_lists(champion=(-0.05, -0.02))
    assert decide(for_gmv(bad, lists=good.lists), GateConfig()).passed
    assert decide(for_gmv(bad), GateConfig()).passed
    assert "for gmv on 2,000 cases" in decide(for_gmv(good, lists=bad.lists), GateConfig()).reason
    assert not decide(for_gmv(good, lists=bad.lists), GateConfig()).passed


def test_an_evaluation_that_was_stored_without_lists_is_still_decided():
    stored = GOOD.model_dump(exclude={"lists", "example_lists", "sources"}) | {"recall_at": {"20": 0.4}}
    assert decide(Evaluation.model_validate(stored), GateConfig()).passed
