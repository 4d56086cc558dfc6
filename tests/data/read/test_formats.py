"""The same log gives the same events, however it was saved."""

import json
import random
from dataclasses import replace
from datetime import datetime, timedelta, timezone

import pytest

from afterclick.errors import InputError
from tests.support.files import as_csv, as_json_lines, browsing, prepare, read, read_and_count, write

ROWS = browsing(12)
TEXT = as_csv(ROWS)
HEADER, BODY = TEXT.split("\n", 1)


def with_cells(kind, change, **dialect):
    return as_csv(ROWS, lambda value: change(value) if isinstance(value, kind) else value, **dialect)


FILES = {
    "plain.csv": TEXT,
    "zipped.csv.gz": TEXT,
    "tabs.tsv": as_csv(ROWS, delimiter="\t"),
    "lines.jsonl": as_json_lines(ROWS),
    "lines.jsonl.gz": as_json_lines(ROWS),
    "marked.jsonl": "\ufeff" + as_json_lines(ROWS).replace("\n", "\r\n\r\n"),
    "array.json": "[" + ",".join(as_json_lines(ROWS).splitlines()) + "]",
    "indented.json": json.dumps(list(map(json.loads, as_json_lines(ROWS).splitlines())), indent=1),
    "run-together": as_json_lines(ROWS).replace("\n", ""),
    "misnamed.csv": as_json_lines(ROWS),
    "german.csv": with_cells(
        float, lambda v: f"{v:_.2f} €".replace(".", ",").replace("_", "."), delimiter=";"
    ),
    "windows [1].CSV": "\ufeff" + TEXT.replace("\n", "\r\n"),
    "empty-rows.csv": f"\n{HEADER}\n\n,,,,,\n{BODY}  \n,,,,,\n",
    "title.csv": "\ufeffEvents, March\n\nExported by the shop\n\n" + TEXT.replace("\n", "\r\n"),
    "padded-title.csv": "Event,export,,,,\n,,,,,\n" + TEXT,
    "shouting.csv": " TimeStamp ,EVENT,User ID,itemId,Request-Id,Value \n" + BODY.replace("click", " Click "),
    "offset.csv": with_cells(datetime, lambda t: t.astimezone(timezone(timedelta(hours=-9.5))).isoformat()),
    "seconds.csv": with_cells(datetime, lambda t: int(t.timestamp())),
    "milliseconds.csv": with_cells(datetime, lambda t: int(t.timestamp() * 1000)),
}


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    found = read(write(tmp_path_factory.mktemp("formats") / "events.parquet", ROWS))
    assert [{name: row[name] for name in given} for row, given in zip(found.rows, ROWS, strict=True)] == ROWS
    return found


@pytest.mark.parametrize("name", FILES)
def test_one_file(tmp_path, expected, name):
    assert read(write(tmp_path / name, FILES[name])) == expected


def test_another_encoding_is_a_setting(tmp_path, expected):
    (tmp_path / "e.csv").write_text(TEXT, encoding="utf-16")

    with pytest.raises(InputError, match=r"e\.csv is not utf-8 text\. Set data\.encoding"):
        read(str(tmp_path / "e.csv"))
    assert read(str(tmp_path / "e.csv"), encoding="utf-16") == expected


@pytest.mark.parametrize("pattern", ["days", "days/**/day*"])
def test_many_files_each_in_its_own_form(tmp_path, expected, pattern):
    write(tmp_path / "days/a/day1.csv", as_csv(ROWS[:10]))
    write(
        tmp_path / "days/a/day2.csv", as_csv([dict(reversed(r.items())) for r in ROWS[10:20]], delimiter=";")
    )
    write(tmp_path / "days/a/day3.csv", "")
    write(tmp_path / "days/a/day4.csv", HEADER)
    write(tmp_path / "days/b/day5.parquet", ROWS[20:30])
    write(tmp_path / "days/b/day6.jsonl", as_json_lines(ROWS[30:]))
    write(tmp_path / "days/_temporary/part.csv", TEXT)
    write(tmp_path / "days/README.md", "Not data")

    assert read(str(tmp_path / pattern)) == expected


def test_row_order_and_format_leave_no_trace_in_the_log(tmp_path):
    for rows in (browsing(), [row for row in browsing() if row["event"] != "impression"]):
        shuffled = random.Random(1).sample(rows, len(rows))
        first = prepare(tmp_path / "a", rows)
        second = prepare(tmp_path / "b", data={"events": write(tmp_path / "e.csv", as_csv(shuffled))})

        assert (replace(first.validation, tables={}), first.log.summary, first.rows) == (
            replace(second.validation, tables={}),
            second.log.summary,
            second.rows,
        )


def test_broken_lines_are_counted_and_the_rest_is_read(tmp_path, expected):
    lines = BODY.splitlines()
    text = "\n".join(["A title", HEADER, *lines[:5], "cut,short", *lines[5:], "a,b,c,d,e,f,g"])
    json_lines = as_json_lines(ROWS) + '[1]\n{"other": 1}\n{"cut": '

    assert read(write(tmp_path / "e.csv", text)) == (
        expected.rows,
        {"line has fewer cells than the header": 1, "line has more cells than the header": 1},
    )
    assert read(write(tmp_path / "e.jsonl", json_lines)) == (
        expected.rows,
        {"line is not a JSON object": 2, "timestamp is missing": 1},
    )


@pytest.mark.parametrize("cut", ['t":"click"}', '[{"id": 1}], "n": 2}'])
def test_a_first_line_that_was_cut_is_rejected_alone(tmp_path, expected, cut):
    found = read(write(tmp_path / "e.log", f"{cut}\n{as_json_lines(ROWS)}"))

    assert found == (expected.rows, {"line is not a JSON object": 1})


def test_json_follows_only_its_own_tables_encoding(tmp_path):
    text = as_json_lines([ROWS[0] | {"user_id": "Zoë"}])
    (tmp_path / "w.jsonl").write_text(text, encoding="utf-16")

    assert read(write(tmp_path / "e.jsonl", text), encoding="cp1252").column("user_id") == ["Zoë"]
    with pytest.raises(InputError, match=r"Set data\.events\.encoding"):
        read(str(tmp_path / "w.jsonl"))
    assert read({"path": str(tmp_path / "w.jsonl"), "encoding": "utf-16"}).column("user_id") == ["Zoë"]


@pytest.mark.parametrize("lines_before", [5, 30_000])
def test_an_unclosed_quote_swallows_no_rows(tmp_path, lines_before):
    line = "2024-03-01,click,u,i,a pan\n"
    text = (
        "timestamp,event,user_id,item_id,name\n"
        + line * lines_before
        + '2024-03-01,click,u,i,"open\n'
        + line * 9
    )

    assert len(read(write(tmp_path / "e.csv", text)).rows) == lines_before + 10


@pytest.mark.parametrize(
    ("name", "content"),
    [("e.parquet", TEXT), ("e.xlsx", "PK\3\4"), ("e", "ARROW1\0\0"), ("e.jsonl", TEXT), ("cut.csv.gz", None)],
)
def test_a_file_that_cannot_be_read_is_named(tmp_path, name, content):
    write(tmp_path / name, content or TEXT)
    if content is None:
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-40])

    with pytest.raises(InputError, match=f"Cannot read .*{name}"):
        read(str(tmp_path / name))


def test_a_query_is_a_table(tmp_path, expected):
    assert read({"sql": f"FROM '{write(tmp_path / 'e.csv', TEXT)}' -- all of it\n;"}) == expected
    with pytest.raises(InputError, match=r"Cannot read the query: .*nonsense"):
        read({"sql": "SELECT nonsense"})


VALUES = [
    None,
    True,
    7,
    -1.5,
    1e300,
    "",
    " ",
    "NULL",
    "[",
    "[1",
    "{",
    "a|b",
    '"',
    "\\",
    "\n",
    "\u2028",
    "\0",
    "=1",
]


@pytest.mark.parametrize("seed", range(5))
def test_every_json_line_is_used_or_accounted_for_whatever_it_holds(tmp_path, seed):
    chance, lines, untouched = random.Random(seed), [], set()
    for number in range(300):
        row = {"timestamp": 1709251200, "event": "click", "user_id": "u", "item_id": f"i{number}", "value": 1}
        value = chance.choice([*VALUES, chance.choices(VALUES, k=3), {"k": chance.choice(VALUES)}])
        spoil = chance.choice([None, None, "cut", *row])
        line = json.dumps(row | {spoil: value} if spoil in row else row, ensure_ascii=False)
        lines.append(line[: chance.randrange(len(line))] if spoil == "cut" else line)
        untouched |= set() if spoil else {row["item_id"]}

    found, account = read_and_count(write(tmp_path / "e.jsonl", "\n".join(lines) + "\n"))

    assert account.rows == 300
    assert len(found.rows) + sum(found.rejected.values()) + lines.count("") == 300 + account.from_lists
    assert untouched <= set(found.column("item_id"))
