"""The rules under promtool, and the dashboards against a real Prometheus that scrapes two replicas."""

import json
import math
import re
import shutil
import subprocess
from dataclasses import dataclass, replace
from itertools import combinations
from pathlib import Path
from string import Template

import pytest
import yaml

from afterclick.deployment.state import PASSTHROUGH
from afterclick.deployment.store import open_deployments
from afterclick.experiments.report import experiment_report, holdout_report
from afterclick.experiments.results import Report
from afterclick.simulation.live import send_shoppers
from afterclick.simulation.log import read_shop
from tests.support.manifests import program
from tests.support.prometheus import MONITORING, Prometheus, prometheus, write_rule_file
from tests.support.server import eventually, serving

RULE_TESTS = Path(__file__).with_name("rule_tests.yaml")
DASHBOARDS = {
    path.stem: json.loads(path.read_text()) for path in sorted(MONITORING.glob("dashboards/*.json"))
}
RULES = [
    rule
    for group in yaml.safe_load((MONITORING / "rules.yaml").read_text())["spec"]["groups"]
    for rule in group["rules"]
]

REQUESTS = 2400
CHOSEN = {"experiment": "trial", "holdout": "kept", "scenario": ".*", "window": "1h", "__rate_interval": "1h"}
# The title of each panel that shows a figure of the report.
FIGURES = {
    **{
        title: title.lower() for title in ("Requests", "Impressions", "Clicks", "Purchases", "Revenue", "GMV")
    },
    **{title: title.lower().replace("-", "_") for title in ("CTR", "CVR", "CTCVR", "S-CTR", "C-CTR", "CCER")},
    "ROI": "roi",
}


def queries(dashboard: str, title: str | None = None, **chosen: str) -> list[str]:
    """What Grafana would ask for one panel, or for all."""
    return [
        Template(target["expr"]).substitute(CHOSEN | chosen)
        for panel in DASHBOARDS[dashboard]["panels"]
        for target in panel.get("targets", [])
        if title in (None, panel["title"])
    ]


def test_the_rules_pass_their_promtool_tests(tmp_path):
    write_rule_file(tmp_path)
    command = [program("promtool"), "test", "rules", shutil.copy(RULE_TESTS, tmp_path)]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def test_every_alert_is_seen_to_fire():
    cases = [
        case
        for test in yaml.safe_load(RULE_TESTS.read_text())["tests"]
        for case in test.get("alert_rule_test", [])
    ]
    assert {case["alertname"] for case in cases if case["exp_alerts"]} == {
        r["alert"] for r in RULES if "alert" in r
    }


@pytest.mark.parametrize("name", DASHBOARDS)
def test_a_dashboard_defines_its_variables_and_its_panels_do_not_overlap(name):
    dashboard = DASHBOARDS[name]
    defined = {variable["name"] for variable in dashboard["templating"]["list"]}
    assert set(re.findall(r"\$\{?([a-z]+)", json.dumps(dashboard))) == defined

    def cells(x, y, w, h):
        assert x + w <= 24
        return {(column, row) for column in range(x, x + w) for row in range(y, y + h)}

    for one, other in combinations(dashboard["panels"], 2):
        assert one["id"] != other["id"]
        assert not cells(**one["gridPos"]) & cells(**other["gridPos"])


@dataclass
class Watched:
    prometheus: Prometheus
    reports: dict[str, Report]  # by dashboard


@pytest.fixture(scope="module")
def watched(trained_shop, tmp_path_factory):
    program("prometheus")
    folder = tmp_path_factory.mktemp("watched")
    settings = replace(trained_shop.copy_home(folder), token="for-clients", admin_token="for-prometheus")
    deployments = open_deployments(settings)
    deployments.promote(PASSTHROUGH)
    deployments.start_holdout("kept", 0.33)
    deployments.start_experiment("trial", [trained_shop.version], 0.45)
    shop = replace(read_shop(trained_shop.config_path.parent), users=1500)

    with (
        serving(settings, replicas=2) as server,
        server.client() as client,
        prometheus(folder, server.url.removeprefix("http://"), settings.admin_token) as running,
    ):
        send_shoppers(shop, client, requests=REQUESTS, days=2)
        eventually(lambda: running.query(f"sum(afterclick_requests_total offset 3s) == {REQUESTS}"))
        reports = {
            "experiments": experiment_report(deployments, "trial"),
            "holdouts": holdout_report(deployments, "kept"),
        }
        # The server reuses a report for a while.
        for name, report in reports.items():
            lift = next(iter(report.comparisons.values())).lifts["ctr"].lift
            query = queries(name, "CTR lift")[0]
            eventually(
                lambda query=query, lift=lift: list(running.query(query).values()) == [pytest.approx(lift)]
            )
        yield Watched(running, reports)


@pytest.mark.ray
@pytest.mark.system
class TestWithPrometheus:
    @pytest.mark.parametrize("name", DASHBOARDS)
    def test_every_panel_has_data(self, watched, name):
        answers = {query: watched.prometheus.query(query).values() for query in queries(name)}
        assert [query for query, values in answers.items() if not any(map(math.isfinite, values))] == []

    @pytest.mark.parametrize("name", DASHBOARDS)
    def test_every_variable_offers_its_choices(self, watched, name):
        offered = {"experiment": {"trial"}, "holdout": {"kept"}, "scenario": {"home", "product"}}
        for variable in DASHBOARDS[name]["templating"]["list"]:
            if variable["type"] == "query":
                series, label = re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()
                match = {"match[]": Template(series).substitute(CHOSEN)}
                assert set(watched.prometheus.ask(f"label/{label}/values", **match)) == offered[label]

    @pytest.mark.parametrize("name", ["experiments", "holdouts"])
    @pytest.mark.parametrize("scenario", [".*", "product"])
    def test_the_business_panels_equal_the_report(self, watched, name, scenario):
        report = watched.reports[name]
        arms = report.arms if scenario == ".*" else report.scenarios[scenario].arms
        for title, figure in FIGURES.items():
            (query,) = queries(name, title, scenario=scenario)
            expected = {arm: getattr(totals, figure) for arm, totals in arms.items() if arm != "others"}
            assert watched.prometheus.query(query, by="arm") == pytest.approx(expected), title

    @pytest.mark.parametrize("name", ["experiments", "holdouts"])
    def test_the_verdict_panels_equal_the_report(self, watched, name):
        report, ask = watched.reports[name], watched.prometheus.query
        assert ask(*queries(name, "Verdict"), by="decision") == {report.decision: 1}
        assert ask(*queries(name, "Users"), by="arm") == {arm: a.users for arm, a in report.arms.items()}
        ((arm, comparison),) = report.comparisons.items()
        for title in ("CTR", "CVR", "CTCVR", "Revenue", "GMV", "ROI"):
            lift = comparison.lifts[FIGURES[title]]
            shown = [ask(query, by="arm")[arm] for query in queries(name, f"{title} lift")]
            assert shown == pytest.approx([lift.lift, lift.low, lift.high]), title

    def test_both_replicas_are_counted_once(self, watched):
        ranked = 'afterclick_http_responses_total{route="/v1/rank", status="200"}'
        by_replica = watched.prometheus.query(ranked, by="replica")
        assert len(by_replica) == 2
        assert min(by_replica.values()) > 0
        assert sum(by_replica.values()) == REQUESTS

    def test_every_metric_that_a_rule_reads_exists(self, watched):
        read = {name for rule in RULES for name in re.findall(r"[\w:]*afterclick_[\w:]+", rule["expr"])}
        recorded = {rule["record"] for rule in RULES if "record" in rule}
        assert (read | recorded) - set(watched.prometheus.ask("label/__name__/values")) == set()
