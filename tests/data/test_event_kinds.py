import subprocess
import sys

import pytest

from afterclick.data.event_kinds import EVENT_KINDS, HISTORY_LIMITS
from tests.support.files import browsing, event, prepare


def test_what_stored_rows_and_ledgers_depend_on_stays():
    first = [(name, limits.kept) for name, limits in HISTORY_LIMITS.items()][:4]

    assert first == [("impression", 128), ("click", 128), ("cart", 16), ("purchase", 16)]


def test_the_kinds_and_columns_need_no_library():
    blocked = dict.fromkeys(["duckdb", "numba", "numpy", "pyarrow", "pydantic"])
    modules = "afterclick.data.columns, afterclick.data.event_kinds"

    subprocess.run(
        [sys.executable, "-c", f"import sys; sys.modules |= {blocked}; import {modules}"], check=True
    )


@pytest.mark.parametrize("kind", EVENT_KINDS)
def test_each_kind_is_read_from_a_file_and_counted(tmp_path, kind):
    rows = [*browsing(), event(3, kind, "u0", "i0")]

    assert prepare(tmp_path, rows).validation.events[kind] == sum(row["event"] == kind for row in rows)
