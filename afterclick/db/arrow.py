"""Query results as Arrow."""

from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from sqlalchemy import Select

_TYPES = {int: pa.int64(), float: pa.float64(), str: pa.string(), bool: pa.bool_(), bytes: pa.binary()}


def schema_of(query: Select[Any]) -> pa.Schema:
    return pa.schema({column.name: _TYPES[column.type.python_type] for column in query.selected_columns})


def to_arrow(query: Select[Any], rows: Sequence[Sequence[Any]]) -> pa.Table:
    schema = schema_of(query)
    return pa.table(list(zip(*rows, strict=True)), schema=schema) if rows else schema.empty_table()
