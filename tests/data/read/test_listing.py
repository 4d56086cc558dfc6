"""Every file of a folder or glob is read or named."""

from pathlib import Path

import pytest

from afterclick.errors import InputError
from tests.support.files import as_csv, as_json_lines, browsing, read, read_and_count, write

ROWS = browsing(6)


@pytest.mark.parametrize("pattern", ["logs", "logs/*"])
def test_rotated_and_bare_files_are_read_and_the_others_are_named(tmp_path, pattern):
    folder = tmp_path / "logs"
    names = ["app.log", "e.jsonl", "e.jsonl.1", "e.jsonl.2.gz", "1709251200.9f3a.gz", "e.jsonl-20240301"]
    for number, name in enumerate(names):
        write(folder / name, as_json_lines(ROWS[number::8]))
    write(folder / "0000_part_00", ROWS[6::8])
    write(folder / "e.csv", as_csv(ROWS[7::8]))
    write(folder / "e.csv.gz", as_csv(ROWS[7::8]))
    for name in ("_SUCCESS", "_committed_7", "README.txt", "e.csv.bak", "old.xlsx", "_temporary/e.csv"):
        write(folder / name, f"no rows in {name}")

    found, account = read_and_count(str(tmp_path / pattern))

    assert (len(found.rows), found.rejected, account.files) == (len(ROWS), {}, 8)
    skipped = {
        str(Path(file).relative_to(folder)).split("/")[0]: why for file, why in account.skipped_files.items()
    }
    assert skipped == {
        **dict.fromkeys(["_SUCCESS", "_committed_7", "README.txt", "_temporary"], "holds no rows"),
        **dict.fromkeys(["e.csv.bak", "old.xlsx"], "has another extension"),
        "e.csv.gz": "is a copy of e.csv",
    }


def test_a_glob_reads_the_extension_that_it_names_and_a_linked_folder_is_followed(tmp_path):
    write(tmp_path / "real/e.dat", as_csv(ROWS))
    write(tmp_path / "other/e.csv", as_csv(ROWS))
    (tmp_path / "real/link").symlink_to(tmp_path / "other")
    (tmp_path / "other/loop").symlink_to(tmp_path / "real")

    assert len(read(str(tmp_path / "real/*.dat")).rows) == len(read(str(tmp_path / "real")).rows) == len(ROWS)


@pytest.mark.parametrize(
    "marker", ["_delta_log/0.json", "metadata/v1.metadata.json", ".hoodie/hoodie.properties"]
)
@pytest.mark.parametrize("pattern", ["table", "table/data", "table/**/*.parquet", "."])
def test_a_table_that_keeps_dead_files_is_refused(tmp_path, marker, pattern):
    write(tmp_path / "table/data/part-0.parquet", ROWS)
    write(tmp_path / "table" / marker, "{}")

    with pytest.raises(InputError, match=r"(Delta|Iceberg|Hudi) format.*Export the table"):
        read(str(tmp_path / pattern))


@pytest.mark.parametrize(
    ("name", "content"), [("p.csv", as_csv), ("p.json", as_json_lines), ("p.parquet", list)]
)
def test_folder_names_are_columns(tmp_path, name, content):
    row = {"timestamp": "2024-03-01", "user_id": "u", "item_id": "i"}
    write(tmp_path / "t/event=cart/scenario=a%2Fb" / name, content([row]))
    write(tmp_path / "t/event=click/scenario=__HIVE_DEFAULT_PARTITION__" / name, content([row]))

    found = read(str(tmp_path / "t"))

    assert (found.column("event"), found.column("scenario")) == (["cart", "click"], ["a/b", None])
