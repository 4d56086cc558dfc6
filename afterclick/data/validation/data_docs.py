"""Keep the suites, their results and their Data Docs.

Great Expectations writes the document and we lay it out: its own pages load scripts from other hosts, and
paste cells into their HTML unescaped.
"""

import re
from collections.abc import Iterator
from copy import copy
from typing import Any

from jinja2 import Environment, PackageLoader
from pyarrow import ArrowException

from afterclick.data.validation.expectation_results import WITHHELD
from afterclick.data.validation.validator import ValidatedSuite, Validator, error_of, great_expectations
from afterclick.errors import AfterclickError, InputError
from afterclick.storage import Location

PAGE = "index.html"

_OUR_FILES = re.compile(r"(afterclick|config)\..*\.(suite|result)\.json")
_OUR_TITLE = "<title>Data Docs · afterclick</title>".encode()
_PARAMETER = re.compile(r"\$(\w+)")


def refuse_other_files(folder: Location) -> None:
    """For a folder that a user names, where writing would replace or delete any files of theirs."""
    try:
        names = {file.name for file in folder.children()}
        has_our_page = PAGE in names and _OUR_TITLE in (folder / PAGE).read_bytes()
    except (OSError, ArrowException) as error:
        raise InputError(f"Cannot write the Data Docs to {folder.url}: {error}") from error
    if names and not (has_our_page and all(map(_OUR_FILES.fullmatch, names - {PAGE}))):
        raise InputError(f"{folder.url} holds other files. Name a new folder.")


def write_data_docs(validator: Validator, folder: Location, *, ok: bool) -> Location:
    """Returns the page."""
    try:
        _write(validator, folder, ok)
    except (OSError, ArrowException) as error:
        raise AfterclickError(f"Cannot write the Data Docs to {folder.url}: {error}") from error
    return folder / PAGE


def _write(validator: Validator, folder: Location, ok: bool) -> None:
    for file in folder.children():
        if _OUR_FILES.fullmatch(file.name):
            file.delete()  # it would pass for one of this log's
    suites = []
    for validated in validator.suites:
        result = _suite_result(validated)
        (folder / f"{validated.name}.suite.json").write_json(validated.suite.to_json_dict())
        (folder / f"{validated.name}.result.json").write_json(result.to_json_dict())
        suites.append({"file": validated.name, "result": result, "rows": list(map(_row, validated.results))})

    templates = Environment(loader=PackageLoader(__package__, "."), autoescape=True, trim_blocks=True)
    templates.filters["pieces"] = _pieces
    page = templates.get_template("data_docs.html").render(
        ok=ok, suites=suites, other_checks=validator.other_checks, version=great_expectations().__version__
    )
    (folder / PAGE).write_bytes(page.encode())


def _suite_result(validated: ValidatedSuite) -> Any:
    gx, results = great_expectations(), validated.results
    met = sum(bool(result.success) for result in results)
    return gx.core.ExpectationSuiteValidationResult(
        success=met == len(results),
        results=results,
        suite_name=validated.suite.name,
        statistics={
            "evaluated_expectations": len(results),
            "successful_expectations": met,
            "unsuccessful_expectations": len(results) - met,
            "success_percent": 100 * met / len(results),
        },
        meta={"great_expectations_version": gx.__version__},
    )


def _row(result: Any) -> dict[str, Any]:
    from great_expectations.render.renderer.content_block import ValidationResultsTableContentBlockRenderer

    # The renderer fails on an observed value that is withheld, and on a count of distinct values.
    drawn, instead = copy(result), None
    drawn.result = result.to_json_dict()["result"]
    if drawn.result.get("observed_value") == WITHHELD:
        instead = drawn.result.pop("observed_value")
    if "unexpected_count" in drawn.result and "element_count" not in drawn.result:
        instead = f"{drawn.result['unexpected_count']:,} unexpected values"
        drawn.result["unexpected_count"] = 0
    table = ValidationResultsTableContentBlockRenderer.render([drawn], include_column_name=True)
    _icon, expectation, observed = table.to_json_dict()["table"][0]
    configuration = result.expectation_config
    stops = configuration.severity == "critical" or error_of(result)
    status = "passed" if result.success else "failed" if stops else "warning"
    return {
        "status": status,
        "type": configuration.type,
        "expectation": expectation,
        "observed": instead or observed,
    }


def _pieces(sentence: dict[str, Any]) -> Iterator[tuple[str, bool]]:
    """The text of a string template, in pieces, each with whether it is a parameter."""
    parameters = sentence.get("params") or {}
    for index, piece in enumerate(_PARAMETER.split(sentence["template"].strip())):
        is_name = index % 2 == 1
        yield (
            (str(parameters[piece]), True)
            if is_name and piece in parameters
            else ("$" * is_name + piece, False)
        )
