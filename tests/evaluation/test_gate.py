import pytest

from afterclick.config.gate import GateConfig
from afterclick.evaluation.gate import decide
from afterclick.evaluation.results import Champion, Estimate, Evaluation, Metrics, Slice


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
    recall_at={},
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
