"""The checks on the columns that the config or the live catalogue has as numbers, lists or vectors."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

import pyarrow.compute as pc

from afterclick.config.root import Config
from afterclick.data.assemble.requests import SERVER
from afterclick.data.catalogue import declared_types
from afterclick.data.column_types import LONGEST_VECTOR, STORED_AS, ColumnType, as_type
from afterclick.data.quoting import identifier
from afterclick.data.validation.check import COUNT, Limits
from afterclick.data.validation.result import DataCheck
from afterclick.data.workspace import Workspace

_CELLS_AT_ONCE = 2048
_TABLES = {"item": "items", "user": "users", "context": "events"}
_ADVICE = {
    "number": "Write a number as -1234.5. data.decimal allows 4,5 and data.null_values a word such as NA.",
    "list": 'Write a list as ["a", "b"] or as a|b.',
    "vector": "Write a vector as [0.1, 0.2], whole and without NaN.",
}


@dataclass
class _Survey:
    """Of one column's filled cells."""

    filled: int = 0
    unreadable: int = 0
    example: str = ""  # of those
    lengths: Counter[int] = field(default_factory=Counter)  # of the vectors


def typed_column_checks(space: Workspace, config: Config) -> Iterator[DataCheck]:
    """A cell that cannot be used counts as missing, so a few are a warning."""
    lengths = defaultdict[str, dict[str, int]](dict)
    for name, place, kind in config.features.typed_columns:
        table, survey = _TABLES[place], _survey(space, config, name, place, STORED_AS[kind])
        unusable = survey.unreadable
        advice = [f"One is {survey.example[:60]!r}. {_ADVICE[kind]}"] if unusable else []
        if survey.lengths:
            (usual, _), *others = survey.lengths.most_common()
            lengths[name][table] = usual
            unusable += sum(count for _, count in others)
            advice += [f"Most have {usual} numbers, but some have {length}." for length, _ in others[:1]]
        yield Limits(
            f"Cells of {name} in the {table} that are no usable {kind}",
            " ".join([*advice, "Such cells count as missing, up to data.max_rejected."]),
            high=0,
            severity="warning",
            fatal=config.data.max_rejected,
        ).compare(unusable / max(survey.filled, 1))

    for name, by_table in lengths.items():
        found = " and ".join(f"{length:,} numbers in the {table}" for table, length in by_table.items())
        advice_on_length = f"{name} has {found}. Shorten it first, such as by principal components."
        limits = Limits(f"Numbers in a vector of {name}", advice_on_length, high=LONGEST_VECTOR, style=COUNT)
        yield limits.compare(max(by_table.values()))
        if len(by_table) > 1:
            advice_on_name = (
                f"{name} has {found}. Vectors of one name are compared, so if these are unrelated, "
                "give one another name in its table's `columns`."
            )
            limits = Limits(f"Lengths of {name}", advice_on_name, high=1, style=COUNT)
            yield limits.compare(len(set(by_table.values())))


def item_types(
    space: Workspace, config: Config, live: Mapping[str, ColumnType]
) -> tuple[dict[str, ColumnType], list[DataCheck]]:
    """Those that need no inferring: the config's, and the `live` ones that nearly all cells still fit."""
    types, checks = declared_types(config), []
    for name, *_ in space.rows("DESCRIBE items"):
        if name in live and name not in types:
            survey = _survey(space, config, name, "item", live[name])
            if survey.unreadable <= max(1, config.data.max_rejected * survey.filled):
                types[name], outcome = live[name], "Such cells count as missing, up to data.max_rejected."
            else:
                outcome = "So the column changes its type, and filters that count on the old one will fail."
            if survey.unreadable:
                limits = Limits(
                    f"Cells of {name} in the items that do not fit its live type, {live[name]}",
                    f"One is {survey.example[:60]!r}. {outcome}",
                    high=0,
                    severity="warning",
                    style=COUNT,
                )
                checks.append(limits.compare(survey.unreadable))
    return types, checks


def _survey(space: Workspace, config: Config, name: str, place: str, kind: ColumnType) -> _Survey:
    """The server's own events are left out: nobody can mend them, so they must not stop a run."""
    cell, survey = f"{identifier(name)}::VARCHAR", _Survey()
    rows = f"SELECT {cell}, 1 FROM {_TABLES[place]} WHERE {cell} IS NOT NULL"
    if place == "context":  # each impression of a request repeats it
        rows = f"SELECT {cell}, count(*) FROM events WHERE {cell} NOT NULL AND _source <> {SERVER} GROUP BY 1"
    for batch in space.db.execute(rows).to_arrow_reader(_CELLS_AT_ONCE):
        text, counts = batch.column(0), batch.column(1).to_numpy()
        values = as_type(text, kind, decimal=config.data.decimal)
        is_unreadable = values.is_null().to_numpy()
        survey.filled += int(counts.sum())
        survey.unreadable += int(counts[is_unreadable].sum())
        if is_unreadable.any():
            survey.example = max(survey.example, pc.max(text.filter(is_unreadable)).as_py())
        if kind == "list of numbers":
            for length, count in zip(pc.list_value_length(values).to_pylist(), counts.tolist(), strict=True):
                if length:
                    survey.lengths[length] += count
    return survey
