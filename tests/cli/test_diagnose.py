import json

import pytest
from typer.testing import CliRunner

from afterclick.cli.diagnose import app
from afterclick.errors import InputError
from tests.support.files import as_csv, browsing, write


def test_diagnose_prints_a_conclusion_and_writes_a_page_in_which_text_stays_text(tmp_path):
    rows = [row | {"user_id": row["request_id"], "trigger_id": "i0"} for row in browsing(80)]
    write(tmp_path / "e.parquet", rows)
    write(tmp_path / "i.csv", as_csv([{"item_id": f"i{n}", "category": f"<b>{n % 2}"} for n in range(12)]))
    config = write(tmp_path / "c.yaml", "data: {events: e.parquet, items: i.csv}")

    def run(*options):
        return (
            CliRunner()
            .invoke(app, [config, "--home", str(tmp_path), *options], catch_exceptions=False)
            .stdout
        )

    assert json.loads(run("--json"))["found"] is None
    assert "Too little to tell" in (tmp_path / "diagnosis.html").read_text()

    assert "No TRDI found" in run("--min-impressions", "1")
    page = (tmp_path / "diagnosis.html").read_text()
    assert page.count("<svg") == 2
    assert "<h3>&lt;b&gt;0</h3>" in page

    with pytest.raises(InputError, match="Name another with -o"):
        run("-o", str(tmp_path / "e.parquet" / "page.html"))
