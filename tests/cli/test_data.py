import json
import subprocess

import pytest
import yaml
from typer.testing import CliRunner

from afterclick.cli.data import app
from afterclick.errors import InputError
from tests.support.commands import AFTERCLICK
from tests.support.files import as_csv, browsing, event, write
from tests.support.suites import expect, write_suite


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(app, arguments, catch_exceptions=False).stdout


def test_init_writes_a_config_that_validates(run, tmp_path):
    body = (
        as_csv(browsing(), delimiter=";")
        .split("\n", 1)[1]
        .replace("click", "View")
        .replace("purchase", "buy")
    )
    write(
        tmp_path / "logs/my: log.csv",
        "Shop export\nEvent Time;event_type;Customer ID;SKU;request_id;Amount\n" + body,
    )

    assert json.loads(run("init", "logs/my: log.csv", "--json"))["to_do"] == []
    result = json.loads(run("validate", "afterclick.yaml", "--json"))

    assert result["events"] == {"impression": 120, "click": 40, "purchase": 10}
    assert (result["ok"], result["users"], result["items"], result["rejected"]) == (True, 7, 12, 0)
    assert not (tmp_path / ".afterclick").exists()
    with pytest.raises(InputError, match="File exists"):
        run("init", "logs/my: log.csv")


def test_init_leaves_questions_that_must_be_answered(run, tmp_path):
    rows = [*browsing(), event(0, "like\nsplit: 1", "u", "i", **{"x\ndeploy: 1": ""})]
    write(tmp_path / "e.csv", as_csv(rows).replace("user_id", "who"))

    output = run("init", "e.csv")

    assert "Which column names the visitor?" in output
    assert list(yaml.safe_load((tmp_path / "afterclick.yaml").read_text())) == ["data"]
    with pytest.raises(InputError, match=r"(?s)question in data\.columns\.user_id.*data\.event_names.*like"):
        run("validate", "afterclick.yaml")
    answers = ["--set", "data.columns.user_id=who", "--set", 'data.event_names.ignore="like\\nsplit: 1"']
    assert "170 used + 1 ignored + 0 rejected + 0 blank" in run("validate", "afterclick.yaml", *answers)


def test_init_reads_with_what_is_set_and_writes_it_down(run, tmp_path):
    body = as_csv(browsing()).split("\n", 1)[1].replace("u1", "Zoë")
    (tmp_path / "e.csv").write_text(body, encoding="cp1252")
    encoding, header = "data.encoding=cp1252", "data.events.header=[time, action, user, sku, request, total]"

    with pytest.raises(InputError, match=f"--set {encoding}"):
        run("init", "e.csv")
    with pytest.raises(InputError, match=r"starts with a row.*--set 'data\.events\.header="):
        run("init", "e.csv", "--set", encoding)
    run("init", "e.csv", "--set", encoding, "--set", header, "--set", "split={validation: 4h, test: 4h}")

    assert "Orders    10, with a value of 10,182.50" in run("validate", "afterclick.yaml")


def test_validate_tells_of_rejected_rows_and_checks(run, tmp_path):
    write(tmp_path / "e.csv", as_csv([*browsing(), event(0, "click", "u", None)]))
    write(tmp_path / "c.yaml", "data: {events: e.csv}")

    output = run("validate", "c.yaml", "--home", "home")

    assert f"Rejected  1, listed in {tmp_path}/home/rejected.csv" in output
    assert "Click-through rate: 33.33%" in output


def test_validate_applies_the_configs_suite_and_writes_data_docs_when_asked(run, tmp_path):
    write(tmp_path / "e.csv", as_csv(browsing()))
    write(tmp_path / "c.yaml", "{data: {events: e.csv}, expectations: {events: s.json}}")
    write_suite(tmp_path / "s.json", expect("table_row_count_to_be_between", min_value=100))

    output = run("validate", "c.yaml", "--docs", "docs")

    assert "expect_table_row_count_to_be_between on the events (s.json): 170 (min_value=100)" in output
    assert "Data Docs docs/index.html" in output
    assert "Must have greater than or equal to" in (tmp_path / "docs/index.html").read_text()
    assert "Data Docs docs/index.html" in run("validate", "c.yaml", "--docs", "docs")


@pytest.mark.parametrize("path", ["docs/index.html", "docs/config.mine.suite.json", "docs/notes.md", "docs"])
def test_data_docs_do_not_go_among_other_files(run, tmp_path, path):
    (tmp_path / path).parent.mkdir(exist_ok=True)
    (tmp_path / path).write_text("mine")
    write(tmp_path / "e.csv", as_csv(browsing()))
    write(tmp_path / "c.yaml", "data: {events: e.csv}")

    with pytest.raises(InputError, match=r"holds other files|Cannot write the Data Docs"):
        run("validate", "c.yaml", "--docs", "docs")
    assert (tmp_path / path).read_text() == "mine"


def test_bad_data_ends_with_status_2_and_no_traceback(tmp_path):
    write(tmp_path / "e.csv", as_csv([row | {"timestamp": "soon"} for row in browsing()]))
    write(tmp_path / "c.yaml", "data: {events: e.csv}")

    done = subprocess.run(
        [AFTERCLICK, "validate", "c.yaml", "--json"], cwd=tmp_path, capture_output=True, text=True
    )

    assert done.returncode == 2
    assert json.loads(done.stdout).items() >= {"ok": False, "rejected": 170}.items()
    assert done.stderr.startswith("Error: Unusable rows of events")
    assert "e.csv, row 1, column timestamp: 'soon'" in done.stderr
