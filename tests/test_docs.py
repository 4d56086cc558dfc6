"""The manual's examples run, and its links lead somewhere."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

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
