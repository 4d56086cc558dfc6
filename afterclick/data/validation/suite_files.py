"""Read a suite of the user's own, and refuse each expectation that cannot be judged on the whole table."""

import json
import tempfile
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from afterclick.config.root import Config
from afterclick.data.files import fetch, without_secrets
from afterclick.data.validation.expectation_types import SUPPORTED, UNSUPPORTED
from afterclick.data.validation.validator import great_expectations
from afterclick.errors import InputError


@dataclass(frozen=True)
class UserSuite:
    table: str
    file: str  # without its folder
    suite: Any  # an ExpectationSuite


def load_suites(config: Config) -> list[UserSuite]:
    named = {"events": config.expectations.events, "items": config.expectations.items}
    zone = ZoneInfo(config.data.time_zone)
    return [_load(table, path, zone) for table, paths in named.items() for path in paths]


def _load(table: str, path: str, zone: ZoneInfo) -> UserSuite:
    shown = without_secrets(path)
    content = _read_json(path, shown)
    entries = content.get("expectations") if isinstance(content, dict) else None
    if not isinstance(entries, list) or not all(isinstance(e, dict) and "type" in e for e in entries):
        raise InputError(
            f"{shown} is not a suite of Great Expectations 1.x, which lists `expectations`, each with a "
            "`type` and `kwargs`. `suite.to_json_dict()` gives one."
        )
    if not entries:
        raise InputError(f"{shown} has no expectations.")

    # One by one, because an ExpectationSuite leaves out those that it cannot read.
    expectations, problems = [], []
    for number, entry in enumerate(entries, 1):
        try:
            expectations.append(_expectation(entry, zone))
        except InputError as error:
            problems.append(f"\n  Expectation {number}, {entry['type']}: {error}")
    if problems:
        raise InputError(f"{shown} cannot be used as expectations.{table}." + "".join(problems))
    file = shown.rpartition("/")[2]
    name = str(content.get("name") or file)
    return UserSuite(table, file, great_expectations().ExpectationSuite(name=name, expectations=expectations))


def _read_json(path: str, shown: str) -> Any:
    with tempfile.TemporaryDirectory(prefix="afterclick-") as scratch:
        try:
            return json.loads(Path(fetch(path, Path(scratch))).read_bytes())
        except OSError as error:
            raise InputError(f"Cannot read the suite {shown}: {error.strerror}.") from error
        except ValueError as error:
            raise InputError(f"The suite {shown} is not JSON: {error}.") from error


def _expectation(entry: dict[str, Any], zone: ZoneInfo) -> Any:
    gx, kind = great_expectations(), str(entry["type"])
    if kind not in SUPPORTED:
        nearest = get_close_matches(kind, SUPPORTED, n=1, cutoff=0.9)
        unknown = "afterclick does not support it." + "".join(f" Did you mean {name}?" for name in nearest)
        raise InputError(UNSUPPORTED.get(kind, unknown))
    if "$PARAMETER" in _keys(entry.get("kwargs")):
        raise InputError("it takes a suite parameter. Write the value in its place.")
    try:
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            configuration = gx.expectations.expectation_configuration.ExpectationConfiguration
            expectation = configuration(**entry | {"id": None}).to_domain_obj()
    except (gx.exceptions.GreatExpectationsError, ValueError, TypeError) as error:
        raise InputError(" ".join(str(error).split())) from error
    if isinstance(
        getattr(expectation, "row_condition", None), gx.expectations.row_conditions.PassThroughCondition
    ):
        raise InputError(
            'its row_condition is written for pandas or Spark. Write it as Column("event") == "click" does.'
        )
    for bound in ("min_value", "max_value"):
        if isinstance(time := getattr(expectation, bound, None), datetime) and time.tzinfo is None:
            setattr(expectation, bound, time.replace(tzinfo=zone))
    return expectation


def _keys(value: object) -> Iterator[str]:
    if isinstance(value, dict):
        yield from value
    for member in value.values() if isinstance(value, dict) else value if isinstance(value, list) else ():
        yield from _keys(member)
