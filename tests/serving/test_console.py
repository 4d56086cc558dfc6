"""The console of a replica with real models, in Chromium."""

import pytest
from sqlalchemy import func, select

from afterclick.deployment.store import open_deployments
from afterclick.eventlog.tables import requests
from tests.support.browser import NARROW, WIDE, scrolls_sideways
from tests.support.server import copy_version, eventually, in_process, rank
from tests.support.studies import LoggedShop, record

MARKUP = '<img src=x id="injected">&?'


@pytest.fixture(scope="module")
def console(shared_home):
    shop = LoggedShop(shared_home)
    shop.deployments.start_holdout("long-term", 0.2)
    shop.deployments.start_experiment(
        MARKUP, [copy_version(shared_home, "another")], 0.5, min_days=2, reason=MARKUP
    )
    record(shop.deployments, MARKUP, passed=False)
    shop.browse(400, {"v1": 0.1, "v2": 0.3}, days=2)
    shop.visit("u1", scenario=MARKUP)
    shop.flush()
    with in_process(shared_home, clock="wall") as client:
        yield client


@pytest.fixture
def page(browser, console):
    """A tab whose every request goes to the replica, so that one for any other host would be noticed."""
    asked = []

    def answer(route):
        asked.append(route.request.url)
        response = console.get(route.request.url)
        route.fulfill(status=response.status_code, headers=dict(response.headers), body=response.content)

    with browser.new_context(viewport=WIDE) as context:
        page = context.new_page()
        page.route("**/*", answer)
        page.goto("http://127.0.0.1/")
        yield page
    assert all(url.startswith("http://127.0.0.1/") for url in asked)


def test_overview_shows_traffic_verdicts_charts_and_gate_results(page):
    traffic = [row.split() for row in page.locator("#live tbody tr").all_inner_texts()]
    assert [(row[0], row[1], row[-1]) for row in traffic] == [
        ("holdout", "v1", "20.0%"),
        ("control", "v1", "40.0%"),
        ("treatment", "v2", "40.0%"),
    ]
    experiment, holdout = page.locator("#studies article").all()
    assert experiment.locator(".verdict").inner_text().startswith("Ship treatment")
    assert experiment.locator("svg").count() == holdout.locator("svg").count() == 2
    assert "AUC is too low" in page.locator("#versions tr", has_text="refused").inner_text()


def test_form_ranks_with_each_live_model_and_logs_nothing(page, console, shared_home):
    def logged():
        with open_deployments(shared_home).engine.connect() as connection:
            return connection.scalar(select(func.count()).select_from(requests))

    before = logged()
    page.get_by_label("User", exact=True).fill("u1")
    page.get_by_label("Trigger").fill("i1")
    page.get_by_role("button", name="Rank").click()
    page.wait_for_selector(".rankings table")
    assert [table.locator("tbody tr").count() for table in page.locator(".rankings table").all()] == [10, 10]
    rank(console)  # records are written in order, so any from the form would be there with this one
    eventually(lambda: logged() > before)
    assert logged() == before + 1


def test_form_says_what_is_wrong_with_its_input(page):
    page.goto(f"http://127.0.0.1/?user={'u' * 5_000}")
    assert "user_id" in page.get_by_role("alert").inner_text()


def test_names_and_ids_stay_text(page):
    for field in ("user", "trigger", "candidates"):
        page.locator(f"[name={field}]").fill(MARKUP)
    page.get_by_role("button", name="Rank").click()
    page.wait_for_selector(".rankings table")
    assert page.locator(".rankings tbody th").all_inner_texts() == [MARKUP, MARKUP]
    assert page.locator("#injected").count() == 0
    page.get_by_role("link", name="Full report").first.click()
    page.wait_for_url("**/study?*")
    assert page.locator("h1").inner_text() == f"Experiment {MARKUP}"
    assert page.locator("#injected").count() == 0


@pytest.mark.parametrize("path", ["?user=u1", "study?name=long-term"])
def test_pages_fit_a_phone(page, path):
    page.set_viewport_size(NARROW)
    page.goto(f"http://127.0.0.1/{path}")
    assert not scrolls_sideways(page)


def test_unknown_study_is_not_found(console):
    assert console.get("/study", params={"name": "nope"}).status_code == 404


def test_a_new_home_has_a_console(local_settings):
    with in_process(local_settings, clock="wall") as client:
        assert "Nothing yet" in client.get("/", params={"user": "u1"}).text
