"""Great Expectations suites as a user writes them."""

import json
from pathlib import Path
from typing import Any

from tests.support.files import write


def expect(kind: str, *, severity: str = "critical", **arguments: Any) -> dict[str, Any]:
    full_name = kind if kind.endswith("_expectation") else f"expect_{kind}"
    return {"type": full_name, "kwargs": arguments, "severity": severity}


def where(column: str, value: Any) -> dict[str, Any]:
    """A row condition."""
    return {"type": "comparison", "column": {"name": column}, "operator": "==", "parameter": value}


def write_suite(path: Path, *expectations: dict[str, Any], name: str = "shop") -> str:
    return write(path, json.dumps({"name": name, "expectations": expectations}))
