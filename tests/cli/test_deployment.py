import json

import pytest
from typer.testing import CliRunner

from afterclick.cli.main import app
from afterclick.clock import DAY, HOUR, wall_clock
from afterclick.db.database import open_database
from afterclick.deployment.status import read_status
from afterclick.deployment.store import Deployments
from afterclick.errors import InputError
from afterclick.eventlog.clock import SharedClock, start_clock
from afterclick.eventlog.events import EventLog, Incoming
from tests.support.studies import LoggedShop, record, ship


@pytest.fixture
def shop(local_settings):
    return LoggedShop(local_settings)


@pytest.fixture
def run(local_settings):
    def run(*words):
        result = CliRunner().invoke(app, [*words, "--home", str(local_settings.home)], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout) if "--json" in words else result.stdout

    return run


@pytest.mark.parametrize("command", ["status", "promote v1", "rollback", "experiment report e"])
def test_a_command_in_the_wrong_folder_says_so_and_leaves_nothing(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match="Nothing is kept in"):
        CliRunner().invoke(app, command, catch_exceptions=False)
    assert list(tmp_path.iterdir()) == []


def test_passthrough_can_be_promoted_before_any_run(run):
    assert run("promote", "passthrough", "--json")["champion"] == "passthrough"


def test_status_before_anything_is_live(shop, run):
    status = run("status", "--json")
    assert [status[key] for key in ("champion", "experiments", "holdouts", "versions")] == [None, [], [], []]
    assert "Nothing is live" in run("status")


def test_from_passthrough_through_an_experiment_and_back(shop, run):
    run("promote", "passthrough")
    first, second = record(shop.deployments, "din"), record(shop.deployments, "duin")
    run("holdout", "start", "h", "--share", "0.05")
    run("experiment", "start", "e", "--treatment", first, "--treatment", second, "--metric", "gmv")
    (experiment,) = run("experiment", "ramp", "e", "--share", "0.3", "--json")["experiments"]
    assert (experiment["share"], experiment["metric"]) == (0.3, "gmv")
    with pytest.raises(InputError, match="--arm: treatment, treatment-2"):
        run("experiment", "stop", "e", "--ship")
    assert run("experiment", "stop", "e", "--ship", "--arm", "treatment-2", "--json")["champion"] == second
    run("holdout", "stop", "h")
    status = run("rollback", "--reason", "Too slow.", "--json")
    assert (status["champion"], status["changes"][0]["reason"]) == ("passthrough", "Too slow.")
    assert [study["outcome"] for study in status["ended"]] == ["shipped v2", "stopped"]


def test_reports_give_the_same_verdict_as_text_and_as_json(shop, run):
    name = "[bold]x[/y]"
    ship(shop.deployments, "din")
    run("holdout", "start", "h", "--share", "0.2")
    run("experiment", "start", name, "--treatment", record(shop.deployments, "duin"), "--share", "0.5")
    shop.browse(400, {"v1": 0.1, "v2": 0.3})
    for kind, study in (("experiment", name), ("holdout", "h")):
        report, text = run(kind, "report", study, "--json"), run(kind, "report", study)
        assert report["verdict"] in text
        assert study in text
        for arm in report["arms"].values():
            assert {"users", "impressions", "clicks", "ctr", "cvr", "ctcvr", "ccer", "revenue", "gmv"} <= set(
                arm
            )
    assert name in run("status")


def test_status_names_a_bundle_that_a_replica_refused(shop, run):
    ship(shop.deployments, "din")
    shop.deployments.report_replica("r1", 1, [], {"v1": "Its checksum is wrong."})
    assert "cannot load v1. Its checksum is wrong." in run("status")


def test_status_says_when_features_are_stale(trained_home):
    engine = open_database(trained_home)

    def warnings(clock):
        return " ".join(read_status(Deployments(engine, clock))["warnings"])

    assert "serve --clock replay" in warnings(wall_clock)
    start_clock(engine, "replay")
    replay = SharedClock(engine)
    assert warnings(replay) == ""
    assert "aggregates end at" in warnings(lambda: replay() + HOUR)


def test_one_new_event_does_not_make_old_data_fresh(trained_home):
    engine = open_database(trained_home)

    def warnings_after_a_click(now):
        clock = SharedClock(engine, lambda: now)
        EventLog(engine, clock, list).append([Incoming("click", "u1", "i1")])
        return " ".join(read_status(Deployments(engine, clock))["warnings"])

    assert "events resume only at" in warnings_after_a_click(wall_clock())
    assert "events resume only at" not in warnings_after_a_click(wall_clock() + 3 * DAY)


def test_an_unknown_study_is_bad_input(shop, run):
    with pytest.raises(InputError, match="no experiment named 'nope'"):
        run("experiment", "report", "nope")
