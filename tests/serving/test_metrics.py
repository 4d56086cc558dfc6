"""GET /metrics, without Ray. tests/k8s/test_monitoring.py scrapes real replicas."""

import subprocess

import pytest
from fastapi import FastAPI, HTTPException
from sqlalchemy import create_engine
from starlette.testclient import TestClient

from afterclick.clock import SECOND
from afterclick.db.database import writing
from afterclick.deployment.state import PASSTHROUGH
from afterclick.deployment.store import Deployments
from afterclick.eventlog.events import Incoming
from afterclick.eventlog.rollups import Rollups
from afterclick.eventlog.scenarios import MOST_SCENARIOS
from afterclick.eventlog.tables import totals
from afterclick.experiments.recent import RecentReports
from afterclick.serving.metrics import MeasureRequests, ReplicaMetrics
from afterclick.serving.metrics_endpoint import metrics_router
from tests.support.events import LogBench
from tests.support.manifests import program
from tests.support.prometheus import scraped


@pytest.fixture
def bench(database_settings) -> LogBench:
    return LogBench(database_settings)


def scrape(engine, *answers) -> str:
    """From a replica that has just started, and hears these answers from the others."""
    deployments, app = Deployments(engine, lambda: 0), FastAPI()
    app.include_router(metrics_router(deployments, RecentReports(deployments), lambda: list(answers)))
    return TestClient(app).get("/metrics").raise_for_status().text


def count_requests(bench: LogBench, *scenarios: str | None, requests: int = 1) -> None:
    rollups = Rollups()
    for scenario in scenarios:
        rollups.add(bench.served(scenario=scenario), {"requests": requests})
    with writing(bench.engine) as connection:
        rollups.write(connection)


def test_business_counters_come_from_the_log_and_not_from_a_replica(bench):
    request_id = bench.rank(trigger_id="a1", arm="treatment", experiment="trial")
    bench.log.append(
        [
            *(Incoming("impression", "u", item, request_id=request_id) for item in ("a2", "b1", "b2")),
            Incoming("click", "u", "b1", request_id=request_id, revenue=10),
            Incoming("purchase", "u", "b1", request_id=request_id, value=100),
        ]
    )
    expected = {
        "impressions": 3,
        "clicks": 1,
        "conversions": 1,
        "same_category_impressions": 1,
        "same_category_clicks": 0,
        "cross_category_impressions": 2,
        "cross_category_clicks": 1,
        "revenue": 10,
        "gmv": 100,
    }
    text = scrape(bench.engine)
    assert {name: scraped(text, f"{name}_total", "arm")["treatment"] for name in expected} == expected


def test_a_client_cannot_choose_a_label(bench):
    count_requests(bench, "product", None, 'x"} 1\nafterclick_clicks_total{a="', "<b>", "x" * 41, "home\n")
    assert scraped(scrape(bench.engine), "requests_total", "scenario") == {
        "product": 1,
        "none": 1,
        "other": 4,
    }


def test_scenarios_are_few_and_none_ever_changes_its_label(bench):
    count_requests(bench, *(f"s{number}" for number in range(MOST_SCENARIOS + 5)))
    before = scraped(scrape(bench.engine), "requests_total", "scenario")
    assert (len(before), before["other"]) == (MOST_SCENARIOS + 1, 5)

    count_requests(bench, "a-busy-newcomer", requests=100)
    assert scraped(scrape(bench.engine), "requests_total", "scenario") == before | {"other": 105}
    assert len(bench.rows(totals)) == MOST_SCENARIOS + 1


def test_replicas_keep_their_own_series_even_while_the_database_is_down(tmp_path):
    one, other = ReplicaMetrics("one"), ReplicaMetrics("other")
    one.count_degraded()
    other.watch(feature_age=lambda: 90 * SECOND, failed_versions=lambda: 0)
    unreachable = create_engine(f"sqlite:///{tmp_path}/gone/afterclick.db")
    text = scrape(unreachable, one.collect(), other.collect(), TimeoutError())

    assert scraped(text, "degraded_replies_total", "replica") == {"one": 1, "other": 0}
    assert scraped(text, "feature_age_seconds", "replica") == {"one": 0, "other": 90}
    assert scraped(text, "replicas", "state") == {"answering": 2, "silent": 1}
    assert scraped(text, "database_up") == {"": 0}


def test_refusals_and_crashes_are_counted_and_other_paths_are_not(local_settings):
    metrics, app = ReplicaMetrics("one"), FastAPI()
    app.add_middleware(MeasureRequests, metrics=metrics)

    @app.post("/v1/rank")
    def rank(crash: bool = False) -> None:
        raise RuntimeError if crash else HTTPException(503)

    for path in ("/v1/rank", "/v1/rank", "/v1/rank?crash=1", "/anything-at-all"):
        TestClient(app, raise_server_exceptions=False).post(path)
    text = scrape(LogBench(local_settings).engine, metrics.collect())
    assert scraped(text, "http_responses_total", "status") == {"200": 0, "500": 1, "503": 2}
    assert scraped(text, "http_duration_seconds_count", "route") == {"/v1/rank": 3}


def test_promtool_finds_no_fault_with_the_names(local_settings):
    bench, replica = LogBench(local_settings), ReplicaMetrics("one")
    deployments = Deployments(bench.engine, bench.clock)
    deployments.promote(PASSTHROUGH)
    deployments.start_holdout('a "quoted" name', 0.1)
    count_requests(bench, "product")
    replica.observe_stage("score", 0.001)
    replica.count_candidates("v1", 100, 0.25)
    text = scrape(bench.engine, replica.collect(), ReplicaMetrics("other").collect())

    result = subprocess.run(
        [program("promtool"), "check", "metrics"], input=text, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr
    assert scraped(text, "traffic_share", "holdout") == {"": 0.9, 'a "quoted" name': 0.1}
