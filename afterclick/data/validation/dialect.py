"""A SQLAlchemy dialect through which Great Expectations queries the workspace, so that no table is copied."""

from typing import Any

import duckdb
from sqlalchemy import Boolean, Connection, DateTime, Numeric, StaticPool, String
from sqlalchemy.dialects import registry
from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.sql.compiler import IdentifierPreparer, SQLCompiler
from sqlalchemy.sql.elements import BinaryExpression

from afterclick.data.quoting import identifier, literal
from afterclick.data.workspace import Workspace

_TYPES = {"VARCHAR": String, "BOOLEAN": Boolean, "TIMESTAMP WITH TIME ZONE": DateTime}


class _Compiler(SQLCompiler):
    def visit_custom_op_binary(self, element: BinaryExpression[Any], operator: Any, **options: Any) -> Any:
        """PostgreSQL's ~ finds a pattern anywhere in the text, where DuckDB's must match all of it."""
        if operator.opstring not in ("~", "!~"):
            return super().visit_custom_op_binary(element, operator, **options)  # type: ignore[no-untyped-call]
        text, pattern = (self.process(side, **options) for side in (element.left, element.right))
        return f"(regexp_matches(CAST({text} AS VARCHAR), {pattern}) = {operator.opstring == '~'})"


class _Preparer(IdentifierPreparer):
    def quote(self, ident: str) -> str:
        """Always, since DuckDB reserves words that SQLAlchemy does not know."""
        return self.quote_identifier(ident)


class WorkspaceDialect(DefaultDialect):
    # Great Expectations picks its SQL by this name. It knows no DuckDB, whose SQL follows PostgreSQL's.
    name = "postgresql"
    driver = "duckdb"
    statement_compiler = _Compiler
    preparer = _Preparer
    supports_statement_cache = True
    supports_native_boolean = True
    supports_native_decimal = True

    @classmethod
    def import_dbapi(cls) -> Any:
        return duckdb

    def get_columns(
        self, connection: Connection, table_name: str, schema: str | None = None, **_: Any
    ) -> Any:
        columns = connection.exec_driver_sql(f"DESCRIBE {identifier(table_name)}")
        return [{"name": name, "type": _TYPES.get(kind, Numeric)} for name, kind, *_ in columns]


class _Connection:
    """Lends the workspace to SQLAlchemy, which may neither close it nor end its transactions."""

    def __init__(self, space: Workspace) -> None:
        self._db = space.db
        self._time_zone = space.value("SELECT current_setting('TimeZone')")

    def cursor(self) -> duckdb.DuckDBPyConnection:
        """A DuckDB cursor is a session of its own, with the default settings."""
        settings = f"SET TimeZone = {literal(self._time_zone)}; SET enable_progress_bar = false"
        return self._db.cursor().execute(settings)

    def rollback(self) -> None:
        pass

    commit = close = rollback


def connection_options(space: Workspace) -> dict[str, Any]:
    """The arguments of a Great Expectations SQL data source."""
    registry.register("afterclick", __name__, WorkspaceDialect.__name__)
    connection = _Connection(space)
    return {
        "connection_string": "afterclick://",
        "kwargs": {"creator": lambda: connection, "poolclass": StaticPool},
    }
