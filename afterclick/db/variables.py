"""Small JSON values that every process shares through the database."""

import json
from dataclasses import dataclass
from typing import Generic, TypeVar

from sqlalchemy import Column, Connection, MetaData, Table, Text, bindparam, select, text

T = TypeVar("T")

metadata = MetaData()
variables = Table(
    "variables", metadata, Column("name", Text, primary_key=True), Column("value", Text, nullable=False)
)

_READ = select(variables.c.value).where(variables.c.name == bindparam("name"))
_WRITE = text(
    "INSERT INTO variables VALUES (:name, :value) ON CONFLICT (name) DO UPDATE SET value = excluded.value"
)


@dataclass(frozen=True)
class Variable(Generic[T]):
    name: str
    default: T

    def get(self, connection: Connection) -> T:
        stored = connection.scalar(_READ, {"name": self.name})
        value: T = json.loads(json.dumps(self.default) if stored is None else stored)  # always a fresh copy
        return value

    def set(self, connection: Connection, value: T) -> None:
        connection.execute(_WRITE, {"name": self.name, "value": json.dumps(value)})
