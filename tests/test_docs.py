"""The manual's examples run, and its links lead somewhere."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest
import typer

from afterclick.cli.main import app
from afterclick.config.load import load_config
from afterclick.serving.launch import free_port

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def test_the_python_page_runs_without_ray(tmp_path):
    page = ROOT / "docs" / "python.md"
    (command,) = blocks(page, "sh")
    subprocess.run([sys.executable, "-m", *command.split()], cwd=tmp_path, check=True)
    checks = "import sys; assert 'ray' not in sys.modules; print(frame.score.between(0, 1).sum())"
    script = "\n".join([*blocks(page, "python"), checks])
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True)
    auc, scored = printed.split()
    assert float(auc) > 0.5 and scored == "3"


@pytest.mark.ray
@pytest.mark.system
def test_the_tutorial_leads_from_an_export_to_a_shipped_model(tmp_path):
    shutil.copy(ROOT / "examples" / "practice_shop.py", tmp_path)
    port = free_port("127.0.0.1")
    tutorial = (ROOT / "docs" / "tutorial.md").read_text().replace("localhost:8000", f"127.0.0.1:{port}")
    activated = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}", "no_proxy": "*"}
    terminal = {"cwd": tmp_path, "env": activated, "stdout": subprocess.PIPE, "text": True}

    printed = ""
    with ExitStack() as stack:
        for language, block in re.findall(r"```(\w+)\n(.*?)```", tutorial, re.DOTALL):
            if language == "yaml":
                (tmp_path / "afterclick.yaml").write_text(block)
            elif block.startswith("afterclick serve"):
                server = stack.enter_context(subprocess.Popen([*block.split(), f"--port={port}"], **terminal))
                stack.callback(server.terminate)
                assert server.stdout.readline().startswith("Serving v1")
            else:
                step = subprocess.run(["bash", "-euo", "pipefail", "-c", block], **terminal)
                print(block, step.stdout, sep="\n")
                assert step.returncode == 0
                printed += step.stdout

    assert '{"accepted":2,"duplicates":0}' in printed
    assert "Ship treatment" in printed
    assert re.search(r"champion +v2 .* 100", step.stdout)


def commands_in(page):
    """Those in code blocks, and those in the text that have more than the command's name."""
    text = page.read_text().replace("\\\n", "")
    code = "\n".join(re.findall(r"```(?:sh|console)\n(.*?)```", text, re.DOTALL))
    lines = re.findall(r"(?:^|\$ |-- )afterclick (.*)", code, re.MULTILINE)
    lines += re.findall(r"`afterclick ((?:experiment |holdout |catalogue )?+\w+ [^`]+)`", text)
    return [shlex.split(line, comments=True) for line in lines]


@pytest.mark.parametrize("words", [words for page in PAGES for words in commands_in(page)], ids=" ".join)
def test_the_manuals_commands_parse(words, tmp_path):
    command = typer.main.get_command(app)
    while hasattr(command, "commands"):
        name, *words = words
        command = command.commands[name]
    overrides = command.make_context(name, words).params.get("overrides")
    (tmp_path / "afterclick.yaml").write_text("data: {events: events.csv}")
    load_config(tmp_path / "afterclick.yaml", overrides)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_a_file_and_a_heading(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text).lower().replace(" ", "-") for text in headings]


def test_the_architecture_page_names_files_that_exist():
    named = re.findall(r"`([\w/]+\.py)`", (ROOT / "docs" / "architecture.md").read_text())
    assert len(named) > 10
    assert [
        name for name in named if not (ROOT / "afterclick" / name.removeprefix("afterclick/")).exists()
    ] == []
