from datetime import timedelta
from pathlib import Path

import pytest

from afterclick.config.load import load_config
from afterclick.config.root import Config
from afterclick.errors import InputError


@pytest.fixture
def load(tmp_path):
    def load(text="data: {events: e.csv}", *overrides):
        (tmp_path / "afterclick.yaml").write_text(text)
        return load_config(tmp_path / "afterclick.yaml", overrides)

    return load


def test_paths_start_at_the_config_file_also_inside_sql(load, tmp_path):
    data = load("""
        data:
          events: [logs/*.csv, s3://bucket/old.parquet]
          items:
            sql: |
              -- the shop's own export
              SELECT *, 'click' AS "it's" FROM 'it''s.csv.gz'
          users: {sql: "FROM read_csv('users/*', delim = ';')"}
    """).data

    assert [source.path for source in data.events] == [f"{tmp_path}/logs/*.csv", "s3://bucket/old.parquet"]
    assert data.users.sql == f"FROM read_csv('{tmp_path}/users/*', delim = ';')"
    assert data.items.sql.endswith(f"""SELECT *, 'click' AS "it's" FROM '{tmp_path}/it''s.csv.gz'\n""")


def test_overrides_are_typed_and_make_sections(load):
    config = load(
        "data: {events: e.csv}\ntrain:", "train.epochs=2", "gate.enabled=false", "data.time_format=%d/%m/%Y"
    )

    assert (config.train.epochs, config.gate.enabled, config.data.time_format) == (2, False, "%d/%m/%Y")


def test_an_overriding_path_may_start_at_the_working_folder(load, tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir(tmp_path / "here")
    Path("other.csv").touch()

    assert load("{}", "data.events=other.csv").data.events[0].path == str(tmp_path / "here" / "other.csv")


@pytest.mark.parametrize("split", ["{validation: 1d, test: 12h}", "{rolling: {validation: 1d, test: 12h}}"])
def test_a_config_survives_json(load, split):
    config = load(f"data: {{events: e.csv, event_names: {{click: 1}}}}\nsplit: {split}\nmodel: {{name: din}}")

    assert config.split.test == timedelta(hours=12)
    assert Config.model_validate_json(config.model_dump_json()) == config


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("trian.epochs=1", "unknown key trian. Did you mean train?"),
        ("train.epoch=1", "unknown key train.epoch. Did you mean train.epochs?"),
        ("model.dspa=true", "Did you mean model.dpsa?"),
        ("data.timezone=UTC", "Did you mean data.time_zone?"),
        ("data.items={pth: x}", "Did you mean data.items.path?"),
        ("data.events=[{path: a, colums: {}}]", "Did you mean data.events.columns?"),
        ("data.columns.userid=x", "Did you mean data.columns.user_id?"),
        ("data.event_names.view=click", "Known: impression, click, cart, purchase, refund, ignore"),
        ("data.time_zone=Mars", "data.time_zone: 'Mars' is not a time zone"),
        ("data.encoding=klingon", "data.encoding: unknown encoding"),
        ("data.items={path: a, sql: b}", "give either path or sql"),
        ("train.epochs=many", "train.epochs: Input should be a valid integer"),
        ("split.test=1d", "both validation and test"),
        ("data=", "data.events is required"),
        ("data.events=[a]|data.events.path=x", "events has a value, not keys"),
        ("data.items={path: a, columns: {SKU: item_id}}", "Our name goes first"),
        ("data.null_values=[NULL]", "put it in quotes"),
        (
            "data.event_names={click: view, impression: View}",
            "'View' is listed under both click and impression",
        ),
        ("data.delimiter=semicolon", "give the mark between cells"),
        ("epochs", "--set takes KEY=VALUE"),
    ],
)
def test_a_mistake_is_named(load, override, message):
    with pytest.raises(InputError) as raised:
        load("data: {events: e.csv}", *override.split("|"))

    assert message in str(raised.value)


@pytest.mark.parametrize("text", ["data: [", "user,item\n1,2", "split: {test_from: 2024-13-01}"])
def test_a_file_that_is_no_config_is_named(load, text):
    with pytest.raises(InputError, match=r"afterclick\.yaml is not a YAML config"):
        load(text)


def test_a_key_that_is_given_twice_is_refused(load):
    with pytest.raises(InputError, match="line 4 gives columns a second time"):
        load("data:\n  events: e.csv\n  columns: {user_id: a}\n  columns: {item_id: b}")


def test_a_table_that_is_only_a_path_takes_settings(load):
    [source] = load(
        "data: {events: e.csv}", "data.events.header=[a, b]", "data.events.delimiter=|"
    ).data.events

    assert (Path(source.path).name, source.header, source.delimiter) == ("e.csv", ("a", "b"), "|")


def test_a_column_is_mapped_to_nothing_only_by_saying_so(load):
    text = "data:\n  events: e.csv\n  columns:\n    user_id:"

    assert load(f"{text} null").data.columns == {"user_id": None}
    with pytest.raises(InputError, match="line 4 names no column for user_id"):
        load(text)
