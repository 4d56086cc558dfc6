"""The latest of a stream's messages that could not be used, each with its reason."""

import json
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

from sqlalchemy import Engine, delete, func, or_, select

from afterclick.clock import iso, wall_clock
from afterclick.db.bulk import run_with_rows
from afterclick.db.database import reading, writing
from afterclick.eventlog.tables import rejects

MOST_KEPT = 10_000
MAX_CONTENT = 16 * 2**10  # a longer one is left out, as a part of it might not name its user for `forget`
_MAX_REASON = 300

# The same place in an earlier topic of this name gives way.
_KEEP = """
    INSERT INTO rejects (topic, "partition", "offset", rejected_at, reason, content) VALUES {rows}
    ON CONFLICT (topic, "partition", "offset") DO UPDATE
    SET rejected_at = excluded.rejected_at, reason = excluded.reason, content = excluded.content"""
_NEWEST_FIRST = (rejects.c.rejected_at.desc(), rejects.c.id.desc())


class Reject(NamedTuple):
    topic: str
    partition: int
    offset: int
    reason: str
    content: bytes | None


def keep_rejects(engine: Engine, new: Sequence[Reject]) -> None:
    now = wall_clock()
    rows = {
        each[:3]: (*each[:3], now, _storable(each.reason[:_MAX_REASON]), _content(each.content))
        for each in new
    }
    with writing(engine, lock=rejects.name) as connection:
        run_with_rows(connection, _KEEP, list(rows.values()))
        beyond = select(rejects.c.id).order_by(*_NEWEST_FIRST).offset(MOST_KEPT)
        connection.execute(delete(rejects).where(rejects.c.id.in_(beyond)))


def read_rejects(engine: Engine, limit: int) -> tuple[dict[str, int], list[dict[str, Any]]]:
    """How many are kept for each reason, and the latest of them."""
    by_reason = (
        select(rejects.c.reason, func.count()).group_by(rejects.c.reason).order_by(func.count().desc())
    )
    latest = select(*(c for c in rejects.c if c.name != "id")).order_by(*_NEWEST_FIRST).limit(limit)
    with reading(engine) as connection:
        counts = {reason: count for reason, count in connection.execute(by_reason)}  # noqa: C416
        rows = connection.execute(latest).mappings().all()
    return counts, [{**row, "rejected_at": iso(row["rejected_at"])} for row in rows]


def delete_rejects_naming(engine: Engine, ids: Collection[str]) -> None:
    """Wherever in a message one of these ids stands, also as JSON may escape it."""
    escaped = [
        json.dumps(text, ensure_ascii=ascii_only)[1:-1] for text in ids for ascii_only in (True, False)
    ]
    forms = {*ids, *escaped, *(text.replace("/", "\\/") for text in escaped)}
    with writing(engine) as connection:
        for form in forms:
            naming = (
                column.icontains(form, autoescape=True) for column in (rejects.c.content, rejects.c.reason)
            )
            connection.execute(delete(rejects).where(or_(*naming)))


def _content(content: bytes | None) -> str | None:
    """Without its NULs, an id in UTF-16 can be found too."""
    return _storable(content.decode(errors="replace")) if content and len(content) <= MAX_CONTENT else None


def _storable(text: str) -> str:
    return text.replace("\0", "")  # PostgreSQL cannot store that character
