"""Headers, quotes and broken lines."""

import csv
import io
import random

import pytest

from afterclick.data.read import quotes, streams
from afterclick.errors import InputError
from tests.support.files import prepare, read, read_and_count, write

HEADER = "timestamp,event,user_id,scenario,item_id\n"


def log(*scenarios, delimiter=","):
    rows = (f"2024-03-01,click,u,\0{text}\0,i{number}\n" for number, text in enumerate(scenarios))
    parts = (HEADER + "".join(rows)).split("\0")
    return "".join(part if n % 2 else part.replace(",", delimiter) for n, part in enumerate(parts))


@pytest.mark.parametrize("delimiter", [",", "\t", ";", "|"])
def test_a_quote_that_does_not_wrap_its_cell_is_text(tmp_path, delimiter):
    texts = ['"Oak" table', "plain", '"never closed', "plain", '"Elm" and "Ash" too', '7" record', '"']

    found = read(write(tmp_path / "e.txt", log(*texts, delimiter=delimiter)))

    assert (found.column("scenario"), found.rejected) == (texts, {})


def test_cells_are_quoted_as_spreadsheets_spark_and_people_do(tmp_path):
    texts = ['"a, ""b"""', r'"a, \"b\" c"', ' "a, b" ', '"one\n\ntwo, three"', r'"C:\"']

    found = read(write(tmp_path / "e.csv", log(*texts)))

    assert found.column("scenario") == ['a, "b"', 'a, "b" c', "a, b", "one\n\ntwo, three", "C:\\"]


def test_two_stray_quotes_around_rows_stop_until_the_config_says_what_they_are(tmp_path):
    texts = ["plain", '"open', "plain", 'record 12"', "plain"]
    path = write(tmp_path / "e.csv", log(*texts))

    with pytest.raises(InputError, match=r"e\.csv, line 3: .*data\.multiline"):
        read(path)
    assert read(path, multiline=False).column("scenario") == texts
    assert read(path, multiline=True).column("item_id") == ["i0", "i3", "i4"]


def test_a_broken_line_has_the_files_own_number(tmp_path):
    text = "Title\n" + log('"one\ntwo\nthree"', "plain") + "\ncut,short\n"

    with pytest.raises(InputError, match=r"e\.csv, line 8: 'cut,short'"):
        prepare(tmp_path, data={"events": write(tmp_path / "e.csv", text)})


def test_no_rows_pass_for_a_title(tmp_path):
    row = log("a").removeprefix(HEADER)

    assert len(read(write(tmp_path / "e.csv", "\n" * 30 + log("a"))).rows) == 1
    with pytest.raises(InputError, match=r"line 1 looks like a row.*data\.skip_lines to 2"):
        read(write(tmp_path / "e.csv", 2 * row + log("a")))
    assert len(read(str(tmp_path / "e.csv"), skip_lines=2).rows) == 1


def test_a_file_without_a_header_is_given_its_names(tmp_path):
    path = write(tmp_path / "e.csv", "u1;i1;1709251200\nu2;i2;1709251260\n")

    with pytest.raises(InputError, match=r"name its 3 columns in order in data\.events\.header"):
        read(path, event="click")
    found = read({"path": path, "header": ["user_id", "item_id", "timestamp"]}, event="click")
    assert found.column("item_id") == ["i1", "i2"]


def test_files_that_were_joined_end_to_end_lose_only_their_second_header(tmp_path):
    found, account = read_and_count(write(tmp_path / "e.csv", 2 * ("\ufeff" + log("a", "b"))))

    assert (len(found.rows), account.blank, account.rejected) == (4, 1, 0)


def test_a_delimiter_at_the_end_of_lines_adds_nothing(tmp_path):
    clean = read(write(tmp_path / "e.csv", log("a", "b")))

    for count in (1, -1):
        assert read(write(tmp_path / "e.csv", log("a", "b").replace("\n", ",\n", count))) == clean


def test_another_delimiter_is_a_setting(tmp_path):
    path = write(tmp_path / "e.dat", log('"a::b"', '"c" d', delimiter="::"))

    with pytest.raises(InputError, match=r"set data\.delimiter"):
        read(path)
    assert read(path, delimiter="::").column("scenario") == ["a::b", '"c" d']


def test_an_endless_line_is_refused(tmp_path):
    with pytest.raises(InputError, match="has a line of more than 2,000,000 characters"):
        read(write(tmp_path / "e.csv", log("x" * 5_000_000)))


PIECES = [*'"""\n,,;\t|\\\'= aé{[', '""', "\r\n", "NULL", "\ufeff", "\0", "2024-03-01,click,u,s,i"]


def awkward(chance, pieces=PIECES):
    return "".join(chance.choices(pieces, k=chance.randrange(6)))


@pytest.fixture
def small_blocks(monkeypatch):
    """So that rows lie across the seams between blocks."""
    monkeypatch.setattr(streams, "MAX_LINE", 300)
    monkeypatch.setattr(quotes, "MAX_LINE", 300)


@pytest.mark.parametrize("seed", range(8))
def test_whatever_a_csv_writer_wrote_is_read_back(tmp_path, small_blocks, seed):
    chance, text = random.Random(seed), io.StringIO()
    texts = [f"<{awkward(chance)}>" for _ in range(400)]
    quoting = chance.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    writer = csv.writer(text, delimiter=",;\t|"[seed % 4], quoting=quoting)
    writer.writerow([*HEADER.strip().split(","), "note"])
    writer.writerows(["2024-03-01", "click", "u", t, n, awkward(chance)] for n, t in enumerate(texts))

    found = read(write(tmp_path / "e.csv", text.getvalue()))

    assert found.column("item_id") == [str(number) for number in range(400)]
    assert found.column("scenario") == [t.replace("\r\n", "\n").replace("\n\ufeff", "\n") for t in texts]


@pytest.mark.parametrize("seed", range(8))
def test_every_line_is_used_or_accounted_for_however_carelessly_it_was_written(tmp_path, small_blocks, seed):
    chance, delimiter = random.Random(seed), ",;\t|"[seed % 4]
    one_line = [piece for piece in PIECES if "\n" not in piece]
    rows = [["2024-03-01", chance.choice(["click", "fav"]), "u", "s", f"i{n}"] for n in range(400)]
    untouched = set()
    for row in rows:
        if chance.random() < 0.3:
            row[chance.randrange(5)] = awkward(chance, one_line)
        elif row[1] == "click":
            untouched.add(row[4])
    lines = [HEADER.strip().replace(",", delimiter), *map(delimiter.join, rows)]
    path, names = write(tmp_path / "e.csv", "\n".join(lines)), {"ignore": "fav"}

    try:
        found, account = read_and_count(path, event_names=names)
    except InputError as error:
        assert "set data.multiline to false" in str(error)
        found, account = read_and_count(path, event_names=names, multiline=False)

    assert account.rows == 400
    assert len(found.rows) + account.ignored["fav"] + sum(found.rejected.values()) + account.blank == 400
    assert untouched <= set(found.column("item_id"))
