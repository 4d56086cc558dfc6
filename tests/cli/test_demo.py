import io
import json
import os
import shlex
import subprocess
from contextlib import redirect_stdout

import psutil
import pytest
from typer.testing import CliRunner

from afterclick.cli.demo import _unused_folder
from afterclick.cli.demo_story import LIVE_REQUESTS
from afterclick.cli.main import app
from afterclick.config.load import load_config
from afterclick.errors import AfterclickError, InputError
from afterclick.serving.launch import free_port
from afterclick.simulation.log import read_shop
from tests.support.commands import AFTERCLICK
from tests.support.server import eventually, survivors


def simulate(*arguments):
    return CliRunner().invoke(app, ["simulate", *map(str, arguments)], catch_exceptions=False)


def test_simulate_writes_a_log_that_is_ready_to_run(tmp_path):
    result = json.loads(simulate(tmp_path, "--requests", 50, "--users", 7, "--json").stdout)
    assert load_config(result["config"], []).data.items
    assert read_shop(tmp_path).users == 7


def test_simulate_says_what_it_lacks_to_drive_a_server(tmp_path):
    nobody = f"http://127.0.0.1:{free_port('127.0.0.1')}"
    with pytest.raises(InputError, match="No simulated shop"):
        simulate(tmp_path, "--url", nobody)
    simulate(tmp_path, "--requests", 1)
    with pytest.raises(InputError, match="must start with http"):
        simulate(tmp_path, "--url", "127.0.0.1")
    with pytest.raises(AfterclickError, match="Cannot reach the server"):
        simulate(tmp_path, "--url", nobody)


def test_the_demo_overwrites_nothing(tmp_path):
    assert _unused_folder(tmp_path, inside=False) == tmp_path
    assert _unused_folder(tmp_path, inside=True) == tmp_path / "demo"
    (tmp_path / "demo").mkdir()
    assert _unused_folder(tmp_path, inside=False) == tmp_path / "demo-2"


def test_the_demo_shows_progress_while_a_run_diverts_standard_output(tmp_path, monkeypatch):
    def run_one_step(settings, console):
        with redirect_stdout(io.StringIO()):
            console.print("✓ validate")
        raise SystemExit

    monkeypatch.setattr("afterclick.cli.demo_story.run_demo", run_one_step)
    assert "✓ validate" in CliRunner().invoke(app, ["demo", "--home", str(tmp_path)]).stdout


@pytest.mark.ray
@pytest.mark.system
@pytest.mark.timeout(900)
def test_the_demo_tells_the_whole_story_and_its_command_reopens_the_console(tmp_path, browser):
    in_use = tmp_path / "in-use.db"
    shell = {
        "env": os.environ | {"AFTERCLICK_DATABASE_URL": f"sqlite:///{in_use}"},
        "cwd": tmp_path,
        "text": True,
    }
    demo = subprocess.run([AFTERCLICK, "demo", "--json"], capture_output=True, **shell)
    assert demo.returncode == 0, demo.stderr
    started = [p for p in psutil.process_iter(["cwd"]) if p.info["cwd"] == str(tmp_path)]
    eventually(lambda: not survivors(started), seconds=20)

    story = json.loads(demo.stdout)
    assert "The shop is simulated" in demo.stderr
    assert [(run["model"], run["promoted"]) for run in story["runs"]] == [("din", True), ("duin+dpsa", True)]
    assert sum(arm["requests"] for arm in story["holdout"]["arms"].values()) == LIVE_REQUESTS
    assert story["experiment"]["comparisons"]["treatment"]["lifts"]["ctr"]

    command = ["env", *shlex.split(story["console"]), "--port=0", "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, **shell) as server:
        try:
            page = browser.new_page()
            page.goto(json.loads(server.stdout.readline())["url"])
            assert story["experiment"]["verdict"] in page.inner_text("main")
        finally:
            server.terminate()
    assert not in_use.exists()
