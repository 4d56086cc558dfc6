from tests.support.reference import DOCS, pages


def test_the_reference_pages_are_current():
    stale = [name for name, text in pages().items() if (DOCS / name).read_text(encoding="utf-8") != text]

    assert not stale, "run: .venv/bin/python -m tests.support.reference"
