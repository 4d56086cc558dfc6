from dataclasses import replace

import pytest
from pydantic import TypeAdapter

from afterclick.config.gate import GateConfig
from afterclick.data.validation.result import Validation
from afterclick.evaluation.gate import decide
from afterclick.evaluation.results import Champion, Drift, Estimate, Evaluation, ExampleList, Metrics
from afterclick.inference.bundle import bundle_location, read_info
from afterclick.reports import run_report
from tests.support.browser import NARROW, WIDE, scrolls_sideways

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def findings(trained_shop):
    run = trained_shop.run
    validation = TypeAdapter(Validation).validate_python(run.read("validate"))
    info = read_info(bundle_location(trained_shop.settings, trained_shop.version))
    return validation, info, Evaluation.model_validate(run.read("evaluate")["evaluation"])


def report_on(validation, info, evaluation, folder="/run") -> str:
    return run_report.render(validation, info, evaluation, decide(evaluation, GateConfig()), "v2", folder)


def charts_on(page) -> set[str]:
    return {chart.get_attribute("aria-label") for chart in page.locator(".chart").all()}


@pytest.mark.parametrize("viewport", [WIDE, NARROW])
def test_a_run_writes_one_page_that_needs_nothing_else(browser, trained_shop, findings, viewport):
    page, fetched = browser.new_page(viewport=viewport), []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(address := f"file://{trained_shop.run.challengers[0].report.url}")

    assert fetched == [address]
    assert not scrolls_sideways(page)
    assert charts_on(page) == {
        "ROC curve",
        "Calibration",
        "Loss by epoch",
        "Validation AUC by epoch",
        "List loss by epoch",
    }
    validation, _, evaluation = findings
    text = page.inner_text("main")
    assert f"{evaluation.test.auc:.4f}" in text
    assert all(named.name in text for named in [*validation.checks, *evaluation.slices])
    assert all(
        f"{row.hit:.3f}" in page.inner_text("#list-figures") for row in evaluation.lists.baselines.values()
    )
    assert all(source.name in page.inner_text("#sources") for source in evaluation.sources)
    assert evaluation.example_lists[0].items[0] in page.inner_text("#examples")
    page.get_by_role("link", name="Data Docs").click()
    assert page.inner_text("#verdict") == "The data passed validation."


def test_the_link_to_the_data_docs_is_relative_and_absent_for_a_run_without_them(findings):
    validation, info, evaluation = findings
    in_s3 = replace(validation, data_docs="s3://shop/runs/1/data_docs/index.html")

    page = report_on(in_s3, info, evaluation, "s3://shop/runs/1/recipes/ab12")

    assert 'href="../../data_docs/index.html"' in page
    assert "Data Docs" not in report_on(replace(validation, data_docs=None), info, evaluation)


def test_a_refusal_shows_its_reasons_the_champion_and_the_drift(browser, findings):
    validation, info, evaluation = findings
    loss = Estimate(value=-0.1, low=-0.12, high=-0.08)
    champion = Champion(
        version="v1", impressions=900, auc=0.8, challenger_auc=0.7, difference=loss, roc=[(0, 0), (1, 1)]
    )
    changes = {"champion": champion, "label": MARKUP, "drift": [Drift(feature=MARKUP, psi=0.4)]}
    changes["example_lists"] = [ExampleList(trigger=MARKUP, items=[MARKUP])]
    page = browser.new_page(viewport=NARROW)
    page.set_content(
        report_on(replace(validation, notes=[MARKUP]), info, evaluation.model_copy(update=changes))
    )

    assert page.inner_text("#decision").startswith("Refused")
    assert "gate.margin" in page.inner_text("#decision")
    assert {"AUC difference by slice", "Features that moved most"} < charts_on(page)
    assert page.text_content("main").count(MARKUP) == 5
    assert page.locator("img").count() == 0
    assert not scrolls_sideways(page)


def test_a_run_without_an_auc_still_gets_its_page(findings):
    validation, info, evaluation = findings
    undefined = Metrics(**dict.fromkeys(Metrics.model_fields) | {"impressions": 5, "clicks": 0})
    empty = {"test": undefined, "auc": None, "roc": [], "calibration": [], "calibration_error": None}
    empty |= {"lists": None, "example_lists": [], "sources": []}
    html = report_on(validation, replace(info, curve=[]), evaluation.model_copy(update=empty))
    assert "Test AUC is undefined" in html
    assert "None" not in html
