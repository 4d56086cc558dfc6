"""Turn the result of an expectation from the config's suites into a check, and strip user ids from it."""

from typing import Any

from afterclick.data.validation.expectation_types import ON_COUNTS, QUERY
from afterclick.data.validation.result import DataCheck, Status
from afterclick.data.validation.suite_files import UserSuite
from afterclick.data.validation.validator import error_of, great_expectations

SHOWN_VALUES = 5
WITHHELD = "withheld, as it may name a user"

# Any other column of the events may name a user: a request id often holds one, and a context column can.
_IMPERSONAL = {
    "timestamp",
    "event",
    "item_id",
    "trigger_id",
    "value",
    "revenue",
    "position",
    "scenario",
    "clicked",
}
_COUNTS = ("element_count", "unexpected_count", "unexpected_percent", "missing_count", "missing_percent")
_COLUMN_ARGUMENTS = ("column", "column_A", "column_B")
# Every other argument, such as max_value, is shown as what was expected.
_NOT_LIMITS = (
    *_COLUMN_ARGUMENTS,
    "batch_id",
    "result_format",
    "catch_exceptions",
    "condition_parser",
    "row_condition",
)


def columns_of(configuration: Any) -> list[str]:
    """The columns whose cells an expectation looks at."""
    arguments = configuration.kwargs
    if configuration.type.startswith("expect_table_"):
        return []
    return [
        *(arguments[key] for key in _COLUMN_ARGUMENTS if key in arguments),
        *arguments.get("column_list", ()),
    ]


def no_verdict(expectation: Any, reason: str, *, may_quote_cells: bool = False) -> Any:
    """A failed result for an expectation that could not be evaluated."""
    result = _result(expectation.configuration, success=False, error=reason)
    result.meta["may_quote_cells"] = may_quote_cells
    return result


def without_users(result: Any, table: str) -> Any:
    """A suite's result less the cells that may name a user, since `forget` does not reach the Data Docs."""
    configuration = result.expectation_config
    if table == "items" and configuration.type != QUERY:
        return result
    if result.meta.get("may_quote_cells"):
        return _result(configuration, success=False, error=f"The reason is {WITHHELD}.")
    if error_of(result) or (
        _IMPERSONAL.issuperset(columns_of(configuration)) and configuration.type != QUERY
    ):
        return result
    kept = {key: result.result[key] for key in _COUNTS if key in result.result}
    if "observed_value" in result.result:
        kept["observed_value"] = (
            result.result["observed_value"] if configuration.type in ON_COUNTS else WITHHELD
        )
    return _result(configuration, success=result.success, result=kept)


def as_check(result: Any, suite: UserSuite) -> DataCheck:
    configuration, error = result.expectation_config, error_of(result)
    stops = error or (not result.success and configuration.severity == "critical")
    status: Status = "failed" if stops else "passed" if result.success else "warning"
    # A failure ends the run, so it may show any cell. Other checks are kept in the run's report.
    found = result.result if stops else without_users(result, suite.table).result
    columns = ", ".join(columns_of(configuration)) or f"the {suite.table}"
    limits = [
        f"{key}={_short(value)}" for key, value in configuration.kwargs.items() if _is_limit(key, value)
    ]
    if condition := configuration.kwargs.get("row_condition"):
        conditions = great_expectations().expectations.row_conditions
        columns += f" where {conditions.deserialize_row_condition(condition)!r}"
    advice = [error, configuration.description, _examples(found)]
    return DataCheck(
        name=f"{configuration.type} on {columns} ({suite.file})",
        status=status,
        observed="no verdict" if error else _observed(found, result.success),
        expected=", ".join(limits) or ("none" if "element_count" in found else "that it holds"),
        advice="" if result.success else " ".join(filter(None, advice)),
    )


def _result(configuration: Any, *, success: bool, result: Any = None, error: str | None = None) -> Any:
    return great_expectations().core.ExpectationValidationResult(
        success=success,
        expectation_config=configuration,
        result=result,
        exception_info={
            "raised_exception": bool(error),
            "exception_message": error,
            "exception_traceback": "",
        },
    )


def _is_limit(key: str, value: object) -> bool:
    return key not in _NOT_LIMITS and value is not None


def _observed(found: dict[str, Any], success: bool) -> str:
    if "element_count" in found:
        return f"{int(found['unexpected_count'] or 0):,} unexpected in {found['element_count']:,} rows"
    if "unexpected_count" in found:
        return f"{found['unexpected_count']:,} unexpected values"
    if "observed_value" in found:
        return _short(found["observed_value"])
    return "the column" if success else "no such column"


def _examples(found: dict[str, Any]) -> str:
    values = found.get("partial_unexpected_list") or found.get("details", {}).get("unexpected_rows") or ()
    shown = list(dict.fromkeys(_short(value, quoted=True) for value in values if value is not None))[
        :SHOWN_VALUES
    ]
    missing = [_short(value, quoted=True) for value in found.get("partial_missing_list") or ()][:SHOWN_VALUES]
    lists = {"For example": shown, "Missing": missing}
    return " ".join(f"{label}: {', '.join(texts)}." for label, texts in lists.items() if texts)


def _short(value: object, *, quoted: bool = False) -> str:
    plain = great_expectations().util.convert_to_json_serializable(value)
    text = plain if value == WITHHELD and not quoted else repr(plain)
    return text if len(text) <= 200 else f"{text[:200]}…"
