"""Query results as Arrow."""

from typing import Any

import pyarrow as pa
from sqlalchemy import Select

_TYPES = {int: pa.int64(), float: pa.float64(), str: pa.string(), bool: pa.bool_(), bytes: pa.binary()}


def schema_of(query: Select[Any]) -> pa.Schema:
    return pa.schema({column.name: _TYPES[column.type.python_type] for column in query.selected_columns})
