import json

import pytest

from afterclick.data.validation.expectation_types import QUERY
from afterclick.data.validation.result import InvalidLogError
from afterclick.data.validation.validator import great_expectations
from afterclick.storage import Location
from tests.support.browser import NARROW, scrolls_sideways
from tests.support.files import as_csv, browsing, event, prepare, write
from tests.support.suites import expect, where, write_suite

MARKUP = "<img src=http://127.0.0.1:9/$column>"


def test_the_page_loads_nothing_and_shows_every_text_as_text(browser, tmp_path):
    items = [{"item_id": f"i{n}", "category": f"cell {MARKUP}", f"column {MARKUP}": 1} for n in range(12)]
    suite = write_suite(
        tmp_path / "s.json",
        expect("column_values_to_be_in_set", column="category", value_set=[f"set {MARKUP}"]),
        expect("column_most_common_value_to_be_in_set", column="category", value_set=["shoes"]),
        expect("column_values_to_be_null", column=f"column {MARKUP}"),
        expect("column_values_to_be_unique", column="item_id") | {"description": f"description {MARKUP}"},
        expect("column_mean_to_be_between", column="category", max_value=1),
        name=f"name {MARKUP}",
    )
    data = {"items": write(tmp_path / "i.csv", as_csv(items))}
    with pytest.raises(InvalidLogError, match=r"The Data Docs are in .*docs/index\.html") as raised:
        prepare(
            tmp_path,
            browsing(),
            data=data,
            expectations={"items": suite},
            data_docs=Location(f"{tmp_path}/docs"),
        )

    page, fetched = browser.new_page(viewport=NARROW), []
    page.on("request", lambda request: fetched.append(request.url))
    page.goto(address := f"file://{raised.value.validation.data_docs}")

    text = page.inner_text("body")
    assert fetched == [address]
    assert page.locator("img, script").count() == 0
    assert not scrolls_sideways(page)
    assert [w for w in ("cell", "set", "column", "description", "name") if f"{w} {MARKUP}" not in text] == []
    assert page.inner_text("#verdict") == "The data failed validation."
    assert all(check.name in text for check in raised.value.validation.checks[:-5])


def test_nothing_that_is_kept_names_a_user(tmp_path, caplog):
    rows = browsing() + [event(n, "cart", "u0", "i0") for n in range(99)]
    rows = [
        row
        | dict.fromkeys(("user_id", "customer_id", "email"), f"ann-{row['user_id']}")
        | {"request_id": row["request_id"] and f"ann-{row['request_id']}", "phone": 48123456789}
        for row in rows
    ]
    revealing = [
        *(
            expect("column_values_to_be_unique", column=c)
            for c in ("user_id", "customer_id", "request_id", "email")
        ),
        expect("compound_columns_to_be_unique", column_list=["event", "user_id"]),
        expect("column_pair_values_to_be_equal", column_A="item_id", column_B="user_id"),
        expect("column_distinct_values_to_equal_set", column="user_id", value_set=["bob"]),
        expect("column_most_common_value_to_be_in_set", column="user_id", value_set=["bob"]),
        expect("column_values_to_be_in_set", column="user_id", value_set=["bob"], mostly=0),
        expect(
            "column_values_to_be_null",
            column="value",
            result_format={"result_format": "COMPLETE", "include_unexpected_rows": True},
        ),
        expect(
            "column_quantile_values_to_be_between",
            column="phone",
            quantile_ranges={"quantiles": [1], "value_ranges": [[0, 1]]},
        ),
        expect(QUERY, unexpected_rows_query="SELECT * FROM {batch}"),
    ]
    errors = [
        expect("column_mean_to_be_between", column="value", max_value=1, row_condition=where("email", 7))
    ]
    warnings = [each | {"severity": "warning"} for each in revealing]
    suites = [
        write_suite(tmp_path / "stops.json", *revealing, *errors),
        write_suite(tmp_path / "warns.json", *warnings),
    ]

    with pytest.raises(InvalidLogError, match="For example: 'ann-u") as raised:
        prepare(
            tmp_path,
            rows,
            features={"context_columns": ["email", "phone"]},
            expectations={"events": suites},
            data_docs=Location(f"{tmp_path}/docs"),
        )

    kept = {file.name: file.read_text() for file in (tmp_path / "docs").iterdir()}
    assert [name for name, text in kept.items() if "ann-" in text or "48123456789" in text] == []
    assert [record.message for record in caplog.records if record.levelname != "INFO"] == []
    assert "1000.25" in kept["index.html"]
    checks = raised.value.validation.checks
    assert [check.name for check in checks if check.observed == "no verdict"] == [
        checks[-len(warnings) - 1].name
    ]
    assert "ann-" not in repr(checks[-len(warnings) :])


def test_the_suites_and_results_are_great_expectations_own_and_replace_earlier_ones(
    tmp_path, storage_settings
):
    gx, folder = great_expectations(), Location(storage_settings.storage_url) / "data_docs"
    for name in ("config.2.items.result.json", "notes.json"):
        (folder / name).write_json({})
    suite = write_suite(tmp_path / "s.json", expect("column_values_to_not_be_null", column="user_id"))

    validation = prepare(tmp_path, browsing(), expectations={"events": suite}, data_docs=folder).validation

    names = {file.name for file in folder.children()}
    assert {"index.html", "notes.json", "config.1.events.suite.json"} < names
    assert "config.2.items.result.json" not in names
    assert b"The data passed validation." in Location(validation.data_docs).read_bytes()
    ours = gx.ExpectationSuite(**(folder / "afterclick.events.suite.json").read_json())
    assert [each.expectation_type for each in ours.expectations] == [
        "expect_table_row_count_to_be_between",
        "expect_column_values_to_not_be_null",
    ]
    for name in ("afterclick.events", "config.1.events"):
        result = gx.core.ExpectationSuiteValidationResultSchema().load(
            json.loads((folder / f"{name}.result.json").read_bytes())
        )
        assert result.success
        assert 170 in [each.result.get("element_count") for each in result.results]
