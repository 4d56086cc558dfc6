import pytest

from afterclick.config.load import load_config, parse_config
from afterclick.data.files import upload
from afterclick.data.validation.suite_files import load_suites
from afterclick.errors import InputError
from afterclick.storage import Location
from tests.support.files import write
from tests.support.suites import expect, write_suite

SOUND = expect("column_values_to_not_be_null", column="user_id")


def config_with(folder, suite):
    return parse_config(
        {"data": {"events": "s3://shop/e.csv"}, "expectations": {"events": suite}}, folder=folder
    )


@pytest.mark.parametrize(
    ("expectation", "reason"),
    [
        (expect("column_values_to_be_increasing", column="timestamp"), "have no order"),
        (expect("column_values_to_be_json_parseable", column="scenario"), "cannot evaluate it in SQL"),
        (
            expect("column_values_to_be_uniqe", column="item_id"),
            "Did you mean expect_column_values_to_be_unique",
        ),
        (expect("column_values_to_be_unique", colum="item_id"), "colum extra fields"),
        (expect("column_values_to_be_between", column="value"), "min_value"),
        (expect("table_row_count_to_equal", value={"$PARAMETER": "rows"}), "suite parameter"),
        (
            expect("table_row_count_to_equal", value=1, row_condition="a > 1", condition_parser="pandas"),
            "pandas",
        ),
        (expect("table_row_count_to_equal", value=1, severity="dire"), "dire"),
        ({"type": "expect_table_row_count_to_equal"}, "kwargs"),
    ],
)
def test_an_expectation_that_cannot_be_evaluated_is_refused_by_name(tmp_path, expectation, reason):
    suite = write_suite(tmp_path / "s.json", SOUND, expectation)

    with pytest.raises(InputError, match=rf"s\.json.*\n  Expectation 2, {expectation['type']}: .*{reason}"):
        load_suites(config_with(tmp_path, suite))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (None, "Cannot read the suite"),
        ("name: shop", "is not JSON"),
        ("[]", "is not a suite"),
        ('{"expectations": [{"expectation_type": "expect_column_to_exist"}]}', r"Great Expectations 1\.x"),
        ('{"name": "shop", "expectations": []}', "has no expectations"),
    ],
)
def test_a_file_that_is_no_suite_is_named(tmp_path, text, message):
    if text:
        write(tmp_path / "s.json", text)

    with pytest.raises(InputError, match=message) as raised:
        load_suites(config_with(tmp_path, "s.json"))

    assert str(tmp_path / "s.json") in str(raised.value)


def test_suites_travel_to_a_cluster_with_the_data(tmp_path, storage_settings):
    for name in ("a", "b"):
        write_suite(tmp_path / "shop" / name / "suite.json", SOUND, name=name)
    config = config_with(tmp_path / "shop", ["a/suite.json", "b/suite.json"])

    uploaded = upload(config, Location(storage_settings.storage_url) / "uploads")
    (tmp_path / "shop").rename(tmp_path / "gone")

    assert [own.suite.name for own in load_suites(uploaded)] == ["a", "b"]


def test_a_suite_that_is_set_on_the_command_line_is_found_in_the_working_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    suite = write_suite(tmp_path / "s.json", SOUND)

    config = load_config(
        write(tmp_path / "shop/c.yaml", "data: {events: e.csv}"), ["expectations.events=s.json"]
    )

    assert config.expectations.events == (suite,)
