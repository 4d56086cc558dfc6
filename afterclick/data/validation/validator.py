"""Great Expectations at work on the workspace. It sends SQL to DuckDB, so each verdict is on all the rows."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Any

from afterclick.data.validation.check import RowCheck, Rows
from afterclick.data.validation.dialect import connection_options
from afterclick.data.validation.result import DataCheck, Status
from afterclick.data.workspace import Workspace
from afterclick.errors import AfterclickError
from afterclick.runtime import keep_local

_NO_VALUES = {"result_format": "BASIC", "partial_unexpected_count": 0}
_AGGREGATES = {
    "mean": "ExpectColumnMeanToBeBetween",
    "sum": "ExpectColumnSumToBeBetween",
    "max": "ExpectColumnMaxToBeBetween",
    "distinct": "ExpectColumnUniqueValueCountToBeBetween",
}


def great_expectations() -> Any:
    keep_local()
    import great_expectations as gx  # late, because it takes seconds

    return gx


@dataclass(frozen=True)
class ValidatedSuite:
    """A suite and its results, as Great Expectations' objects. No result names a user."""

    name: str
    suite: Any
    results: list[Any]


class Validator:
    def __init__(self, space: Workspace) -> None:
        gx = great_expectations()
        self.space = space
        self.suites: list[ValidatedSuite] = []
        self.other_checks: list[DataCheck] = []  # those that are no expectations
        self._batch_numbers = count()
        settings = gx.data_context.types.base
        project = settings.DataContextConfig(
            store_backend_defaults=settings.InMemoryStoreBackendDefaults(),
            progress_bars=settings.ProgressBarsConfig(globally=False),
            analytics_enabled=False,
        )
        self._context = gx.get_context(project, mode="ephemeral")
        self._source = self._context.data_sources.add_sql("afterclick", **connection_options(space))

    @contextmanager
    def batch(self, rows: Rows) -> Iterator[Any]:
        kind = "VIEW" if rows.is_cheap else "TABLE"
        self.space.run(f"CREATE {kind} batch AS {rows.query}")
        # Numbered, because Great Expectations caches a batch's metrics under the asset's name.
        asset = self._source.add_table_asset(f"{rows.name}-{next(self._batch_numbers)}", table_name="batch")
        yield asset.get_batch(asset.build_batch_request())
        self.space.run(f"DROP {kind} batch")

    def run(self, checks: Iterable[RowCheck | DataCheck]) -> list[DataCheck]:
        """The outcome of each check, in order. The checks on the same rows are one suite."""
        checks = list(checks)
        by_rows = defaultdict[Rows, list[RowCheck]](list)
        for check in checks:
            if isinstance(check, RowCheck):
                by_rows[check.rows].append(check)
            else:
                self.other_checks.append(check)
        outcomes = {done.name: done for rows, own in by_rows.items() for done in self._run_suite(rows, own)}
        return [outcomes[check.name] if isinstance(check, RowCheck) else check for check in checks]

    def _run_suite(self, rows: Rows, checks: list[RowCheck]) -> Iterator[DataCheck]:
        expectations = [_expectation(check, level) for check in checks for level in check.levels()]
        suite = great_expectations().ExpectationSuite(name=rows.name, expectations=expectations)
        with self.batch(rows) as batch:
            results = batch.validate(suite, result_format=_NO_VALUES).results
        if error := next(filter(None, map(error_of, results)), None):
            raise AfterclickError(f"The checks on the {rows.name} could not be made: {error}")
        self.suites.append(ValidatedSuite(f"afterclick.{rows.name}", suite, results))

        by_level = {
            (r.expectation_config.meta["check"], r.expectation_config.meta["level"]): r for r in results
        }
        for check in checks:
            status: Status = "passed"
            for level in check.levels():
                if not by_level[check.name, level].success:
                    status = level
            yield check.report(_observed(check, by_level[check.name, check.severity].result), status)


def error_of(result: Any) -> str | None:
    """Why an expectation got no verdict. Great Expectations tells of one error, or of one for each metric."""
    info = result.exception_info
    errors = [info] if "raised_exception" in info else info.values()
    return next((str(error["exception_message"]) for error in errors if error["raised_exception"]), None)


def _expectation(check: RowCheck, level: Status) -> Any:
    kinds = great_expectations().expectations
    low, high = check.levels()[level]
    common = {
        "description": f"{check.name}: {check.describe(low, high)}",
        "severity": "critical" if level == "failed" else "warning",
        "meta": {"check": check.name, "level": level},
    }
    if check.statistic == "rows":
        return kinds.ExpectTableRowCountToBeBetween(min_value=low, max_value=high, **common)
    if check.statistic in _AGGREGATES:
        aggregate = getattr(kinds, _AGGREGATES[check.statistic])
        return aggregate(column=check.column, min_value=low, max_value=high, **common)
    mostly = low if high is None else round(1 - high, 12)
    if check.statistic == "missing":
        return kinds.ExpectColumnValuesToNotBeNull(column=check.column, mostly=mostly, **common)
    return kinds.ExpectColumnValuesToBeInSet(
        column=check.column, value_set=[high is None], mostly=mostly, **common
    )


def _observed(check: RowCheck, result: dict[str, Any]) -> float:
    if "observed_value" in result:
        return float(result["observed_value"] or 0)
    unexpected = float(result["unexpected_percent"] or 0) / 100
    return 1 - unexpected if check.high is None else unexpected
