import pytest

from afterclick.evaluation.compare.table import ModelComparison, Trial
from afterclick.evaluation.results import Metrics
from afterclick.reports.comparison import render
from tests.support.browser import WIDE


def runs(*aucs):
    undefined = dict.fromkeys(("user_auc", "request_auc", "log_loss", "predicted_ctr", "observed_ctr"))
    tests = [Metrics(impressions=100, clicks=10, auc=auc, **undefined) for auc in aucs]
    return [
        Trial(seed=seed, test=test, validation_auc=None, train_seconds=1, score_seconds=1)
        for seed, test in enumerate(tests)
    ]


def test_lift_spread_and_one_sided_test():
    base, better = runs(0.58, 0.59, 0.60, 0.61, 0.62), runs(0.63, 0.64, 0.65, 0.66, 0.67)
    rows = ModelComparison.of({"dmin": base, "duin": better}, "dmin", sampled=False).models
    assert (rows["duin"].auc, rows["duin"].auc_std) == pytest.approx((0.65, 0.0158), abs=1e-4)
    assert rows["duin"].relative_improvement == pytest.approx(0.5)
    assert rows["duin"].p_value == pytest.approx(1 / 252)  # one order of ten runs in "10 choose 5"
    assert rows["dmin"].p_value is None
    assert (
        ModelComparison.of({"dmin": base, "duin": better}, "duin", sampled=False).models["dmin"].p_value == 1
    )


def test_the_page_keeps_text_as_text_and_copes_with_undefined_figures():
    page = render(ModelComparison.of({"<i>a": runs(0.6), "b": runs(None)}, "<i>a", sampled=True), "<i>config")
    assert "<i>" not in page
    assert "negatives are sampled" in page


def test_the_whole_table_fits_a_laptop_even_with_long_names(browser):
    names = ("din-counts", "duin+dpsa model.head_layers=[200,80] model.tau=0.05 model.gamma=0.3")
    comparison = ModelComparison.of({name: runs(0.6, 0.7) for name in names}, names[0], sampled=False)
    with browser.new_page(viewport=WIDE) as page:
        page.set_content(render(comparison, "afterclick.yaml"))
        assert page.locator(".scroll").evaluate("box => box.scrollWidth <= box.clientWidth")
        assert "DIN without counts" in page.inner_text("main")
