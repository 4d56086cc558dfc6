import json
import math

import pandas as pd
import pytest

from afterclick.data.validation import user_suites
from afterclick.data.validation.expectation_types import QUERY, SUPPORTED
from afterclick.data.validation.result import InvalidLogError
from afterclick.data.validation.validator import error_of, great_expectations
from afterclick.errors import InputError
from afterclick.storage import Location
from tests.support.files import as_csv, browsing, event, prepare, write
from tests.support.suites import expect, where, write_suite

ITEMS = [
    {
        "item_id": f"i{n}",
        "category": None if n == 3 else "shoes" if n % 3 else "hats",
        "price": 10.0 + n,
        "list price": 20.0 + n,
        "order": 11 - n,
        "rating": n,
        "code": f"AB-{n:02d}",
        "sku": f"AB-{n:02d}",
        "shelf": n // 3,
    }
    for n in range(12)
]

# The arguments with which ITEMS meets each type, and those that are changed to make it fail.
CASES = {
    "column_max_to_be_between": ({"column": "rating", "min_value": 11}, {"min_value": 12}),
    "column_min_to_be_between": ({"column": "price", "min_value": 10}, {"strict_min": True}),
    "column_mean_to_be_between": ({"column": "price", "max_value": 15.5}, {"max_value": 15.4}),
    "column_median_to_be_between": ({"column": "rating", "max_value": 5.5}, {"max_value": 5.4}),
    "column_sum_to_be_between": ({"column": "rating", "max_value": 66}, {"max_value": 65}),
    "column_stdev_to_be_between": ({"column": "price", "max_value": 3.61}, {"max_value": 3.6}),
    "column_quantile_values_to_be_between": (
        {"column": "price", "quantile_ranges": {"quantiles": [0.2, 1], "value_ranges": [[12, 12], [21, 21]]}},
        {"quantile_ranges": {"quantiles": [0.2], "value_ranges": [[13, None]]}},
    ),
    "column_value_z_scores_to_be_less_than": (
        {"column": "price", "threshold": 1.6, "double_sided": True},
        {"threshold": 1.5},
    ),
    "column_values_to_not_be_outliers": (
        {"column": "price", "method": "std", "multiplier": 2},
        {"multiplier": 1},
    ),
    "column_values_to_be_between": ({"column": "rating", "max_value": 9, "mostly": 0.8}, {"mostly": 0.9}),
    "column_pair_values_a_to_be_greater_than_b": (
        {"column_A": "list price", "column_B": "rating"},
        {"column_A": "order"},
    ),
    "multicolumn_sum_to_equal": ({"column_list": ["order", "rating"], "sum_total": 11}, {"sum_total": 12}),
    "column_distinct_values_to_be_in_set": (
        {"column": "category", "value_set": ["shoes", "hats", "bags"]},
        {"value_set": ["shoes"]},
    ),
    "column_distinct_values_to_contain_set": (
        {"column": "category", "value_set": ["hats"]},
        {"value_set": ["bags"]},
    ),
    "column_distinct_values_to_equal_set": (
        {"column": "category", "value_set": ["hats", "shoes"]},
        {"value_set": ["hats"]},
    ),
    "column_most_common_value_to_be_in_set": (
        {"column": "category", "value_set": ["shoes"]},
        {"value_set": ["hats"]},
    ),
    "column_proportion_of_non_null_values_to_be_between": (
        {"column": "category", "min_value": 0.9},
        {"min_value": 0.95},
    ),
    "column_proportion_of_unique_values_to_be_between": (
        {"column": "code", "min_value": 1},
        {"column": "category"},
    ),
    "column_unique_value_count_to_be_between": ({"column": "category", "max_value": 2}, {"max_value": 1}),
    "column_to_exist": ({"column": "rating"}, {"column": "brand"}),
    "table_column_count_to_be_between": ({"max_value": 9}, {"max_value": 8}),
    "table_column_count_to_equal": ({"value": 9}, {"value": 8}),
    "table_columns_to_match_ordered_list": ({"column_list": list(ITEMS[0])}, {"column_list": ["item_id"]}),
    "table_columns_to_match_set": ({"column_set": sorted(ITEMS[0])}, {"column_set": ["item_id"]}),
    "table_row_count_to_be_between": ({"min_value": 12}, {"row_condition": where("category", "hats")}),
    "table_row_count_to_equal": ({"value": 12}, {"value": 11}),
    "column_pair_values_to_be_equal": ({"column_A": "code", "column_B": "sku"}, {"column_B": "item_id"}),
    "column_pair_values_to_be_in_set": (
        {"column_A": "item_id", "column_B": "code", "value_pairs_set": [["i0", "AB-00"]], "mostly": 0.05},
        {"mostly": 0.1},
    ),
    "column_value_lengths_to_be_between": ({"column": "item_id", "max_value": 3}, {"max_value": 2}),
    "column_value_lengths_to_equal": ({"column": "code", "value": 5}, {"value": 4}),
    "column_values_to_be_in_set": (
        {"column": "category", "value_set": ["shoes", "hats"]},
        {"value_set": ["shoes", None]},
    ),
    "column_values_to_not_be_in_set": ({"column": "rating", "value_set": [12]}, {"value_set": [11, None]}),
    "column_values_to_be_null": ({"column": "category", "mostly": 0.08}, {"mostly": 0.09}),
    "column_values_to_not_be_null": ({"column": "price"}, {"column": "category"}),
    "column_values_to_be_unique": ({"column": "code"}, {"column": "category"}),
    "column_values_to_match_regex": ({"column": "code", "regex": r"B-\d"}, {"regex": "^B"}),
    "column_values_to_not_match_regex": ({"column": "code", "regex": "^B"}, {"regex": "11"}),
    "column_values_to_match_regex_list": (
        {"column": "code", "regex_list": ["-0", "-1"], "match_on": "any"},
        {"match_on": "all"},
    ),
    "column_values_to_not_match_regex_list": (
        {"column": "code", "regex_list": ["x"]},
        {"regex_list": ["x", "9"]},
    ),
    "compound_columns_to_be_unique": (
        {"column_list": ["category", "code"]},
        {"column_list": ["category", "shelf"]},
    ),
    "multicolumn_values_to_be_equal": (
        {"column_list": ["code", "sku"]},
        {"column_list": ["code", "item_id"]},
    ),
    "select_column_values_to_be_unique_within_record": (
        {"column_list": ["code", "item_id"]},
        {"column_list": ["code", "sku"]},
    ),
}
# pandas has none of these.
SQL_CASES = {
    "column_values_to_match_like_pattern": (
        {"column": "code", "like_pattern": "AB%"},
        {"like_pattern": "AB"},
    ),
    "column_values_to_not_match_like_pattern": (
        {"column": "code", "like_pattern": "B%"},
        {"like_pattern": "%9"},
    ),
    "column_values_to_match_like_pattern_list": (
        {"column": "code", "like_pattern_list": ["%-0_", "%-1_"]},
        {"match_on": "all"},
    ),
    "column_values_to_not_match_like_pattern_list": (
        {"column": "code", "like_pattern_list": ["x"]},
        {"like_pattern_list": ["x", "%9"]},
    ),
    QUERY: (
        {"unexpected_rows_query": "SELECT category FROM {batch} GROUP BY 1 HAVING count(*) > 8"},
        {"unexpected_rows_query": "SELECT category FROM {batch} GROUP BY 1 HAVING count(*) > 7"},
    ),
}


def met_and_unmet(cases):
    return [expect(kind, **met | change) for kind, (met, unmet) in cases.items() for change in ({}, unmet)]


def outcomes(folder, table, expectations, rows=None, *, items=ITEMS, data=None, **more):
    """The checks that a suite adds, whether or not it stops the run."""
    data = {"items": write(folder / "items.csv", as_csv(items)), **(data or {})}
    suite = {table: write_suite(folder / "suite.json", *expectations)}
    try:
        validation = prepare(folder, rows or browsing(), data=data, expectations=suite, **more).validation
    except InvalidLogError as error:
        validation = error.validation
    return validation.checks[-len(expectations) :]


def test_every_supported_type_gives_the_right_verdict_and_is_rendered(tmp_path, caplog):
    expectations = met_and_unmet(CASES | SQL_CASES)

    checks = outcomes(tmp_path, "items", expectations, data_docs=Location(f"{tmp_path}/docs"))

    assert [record.message for record in caplog.records if record.levelname != "INFO"] == []
    assert {each["type"] for each in expectations} == SUPPORTED
    assert [check for check in checks if check.observed == "no verdict"] == []
    assert [check for check in checks[::2] if check.status != "passed"] == []
    assert [check for check in checks[1::2] if check.status != "failed"] == []


def test_those_are_the_verdicts_of_great_expectations_on_a_whole_data_frame():
    gx = great_expectations()
    asset = gx.get_context(mode="ephemeral").data_sources.add_pandas("pandas").add_dataframe_asset("items")
    batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": pd.DataFrame(ITEMS)})
    suite = gx.ExpectationSuite(name="shop", expectations=met_and_unmet(CASES))

    results = [batch.validate(expectation) for expectation in suite.expectations]

    assert [(r.expectation_config.type, error_of(r)) for r in results if error_of(r)] == []
    assert [result.success for result in results] == [True, False] * len(CASES)


def test_a_failure_names_the_expectation_the_column_and_some_values_and_stores_nothing(tmp_path):
    gx = great_expectations()
    purchases = gx.expectations.row_conditions.Column("event") == "purchase"
    cheap = gx.expectations.ExpectColumnValuesToBeBetween(
        column="value", max_value=1030, row_condition=purchases
    )
    suite = gx.get_context(mode="ephemeral").suites.add(
        gx.ExpectationSuite(name="shop", expectations=[cheap])
    )
    write(tmp_path / "suite.json", json.dumps(suite.to_json_dict()))

    with pytest.raises(InvalidLogError) as raised:
        prepare(tmp_path, browsing(), expectations={"events": "suite.json"})

    message = str(raised.value)
    assert (
        "expect_column_values_to_be_between on value where event == purchase (suite.json): found 2 "
        in message
    )
    assert "For example: 1032.25, 1036.25." in message
    assert not (tmp_path / "log").exists()


def test_rows_far_apart_in_different_files_are_judged_together(tmp_path):
    query = """SELECT to_timestamp(1709251200 + n) AS timestamp, 'click' AS event, 'u' || n % 500 AS user_id,
        'i' || n % 12 AS item_id, 'e' || n % 149999 AS event_id, n AS value
        FROM range({}, {}) AS numbers(n)"""
    # Unusable rows fail too, so that no time goes into making requests of these.
    sources = [{"sql": query.format(start, start + 50_000)} for start in (0, 50_000, 100_000)]
    data = {
        "events": [*sources, write(tmp_path / "bad.csv", as_csv([event(0, "tap", "u", "i")]))],
        "max_rejected": 0,
    }
    expectations = [
        expect("column_values_to_be_unique", column="event_id"),
        expect("column_mean_to_be_between", column="value", max_value=1),
        expect("table_row_count_to_equal", value=150_000),
        expect("column_distinct_values_to_contain_set", column="event_id", value_set=["e1"]),
    ]

    unique, mean, count, distinct = outcomes(tmp_path, "events", expectations, data=data)

    assert (unique.observed, unique.advice) == ("2 unexpected in 150,000 rows", "For example: 'e0'.")
    assert math.isclose(float(mean.observed), 74_999.5)
    assert count.status == "passed"
    assert f"149,999 distinct values, and the limit is {user_suites.MAX_DISTINCT_VALUES:,}" in distinct.advice


def test_a_suite_sees_the_files_rows_under_our_names_before_any_is_merged_or_added(tmp_path):
    rows = [
        {"who": row.pop("user_id"), "page": "home", "unused": 1, **row}
        for row in [
            *browsing(),
            browsing()[0],
            event(9, "refund", "u0", "i0", value=-5.0),
            event(0, "?", "u", "i"),
        ]
    ]
    columns = ["timestamp", "event", "user_id", "item_id", "request_id", "value", "page"]
    expectations = [
        expect("table_row_count_to_equal", value=172),
        expect("table_columns_to_match_set", column_set=columns),
        expect(
            "column_sum_to_be_between", column="value", max_value=5, row_condition=where("event", "refund")
        ),
    ]
    more = {"data": {"columns": {"user_id": "who"}}, "features": {"context_columns": ["page"]}}

    checks = outcomes(tmp_path, "events", expectations, rows, server=browsing(3, prefix="live"), **more)
    (twice,) = outcomes(
        tmp_path, "items", [expect("column_values_to_be_unique", column="item_id")], items=[*ITEMS, ITEMS[4]]
    )

    assert [(check.name, check.observed) for check in checks if check.status != "passed"] == []
    assert (twice.status, twice.advice) == ("failed", "For example: 'i4'.")


def test_times_without_an_offset_are_in_the_configs_zone(tmp_path):
    # The log starts at midnight in UTC.
    expectations = [
        expect(kind, column="timestamp", min_value=earliest)
        for kind in ("column_values_to_be_between", "column_min_to_be_between")
        for earliest in ("2024-02-29T19:00:00", "2024-02-29T19:00:01", "2024-02-29", "2024-03-01")
    ]

    checks = outcomes(tmp_path, "events", expectations, data={"time_zone": "America/New_York"})

    assert "no verdict" not in [check.observed for check in checks]
    assert [check.status for check in checks] == ["passed", "failed"] * 4


def test_a_mild_severity_only_warns_but_an_expectation_without_a_verdict_always_stops(tmp_path, caplog):
    expectations = [
        expect("column_values_to_not_be_null", column="category", severity="warning"),
        expect("column_values_to_not_be_null", column="colour", severity="warning"),
        expect("column_mean_to_be_between", column="code", max_value=1, severity="info"),
        expect("column_values_to_match_regex", column="code", regex="(?=A)"),
        expect("column_values_to_not_be_null", column="price"),
    ]

    mild, absent, text, pattern, sound = outcomes(tmp_path, "items", expectations)

    assert (mild.status, sound.status) == ("warning", "passed")
    assert {(check.status, check.observed) for check in (absent, text, pattern)} == {("failed", "no verdict")}
    assert absent.advice.startswith("The items have no colour. They have item_id, category, price")
    assert "'AB-00'" in text.advice
    assert "(?=" in pattern.advice
    assert [record.message for record in caplog.records if record.levelname != "INFO"] == []


def test_a_suite_for_items_needs_a_catalogue_which_the_log_may_hold(tmp_path):
    suite = {"items": write_suite(tmp_path / "s.json", expect("table_row_count_to_equal", value=12))}
    rows = [row | {"kind": "shoes"} for row in browsing()]

    assert prepare(tmp_path, rows, data={"columns": {"category": "kind"}}, expectations=suite).validation.ok
    with pytest.raises(InputError, match=r"expectations\.items needs a catalogue"):
        prepare(tmp_path, rows, expectations=suite)
