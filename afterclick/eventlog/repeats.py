"""Recognising an event that the log already holds, in the database or in the archive."""

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

import orjson
import pyarrow as pa
from sqlalchemy import Connection
from xxhash import xxh3_64_intdigest

from afterclick.data.counting import identity
from afterclick.db.bulk import run_with_rows
from afterclick.eventlog.request_ids import Served
from afterclick.eventlog.tables import near
from afterclick.eventlog.watermark import ARCHIVED
from afterclick.features.sql import query

if TYPE_CHECKING:
    from afterclick.eventlog.events import Incoming

_STORED = f"""
    WITH sent (number, event, user_id, item_id, request_id, event_id) AS (VALUES {{rows}})
    SELECT number, event, user_id, item_id, {identity("sent")}, (
        SELECT 1 FROM events AS stored
        WHERE {near("stored", "sent")} AND stored.event = sent.event
            AND {identity("stored")} = {identity("sent")}
        LIMIT 1)
    FROM sent ORDER BY number"""
_ARCHIVED = "SELECT digest FROM archived_events WHERE digest IN (VALUES {rows})"
_REMEMBER = "INSERT INTO archived_events (digest) VALUES {rows} ON CONFLICT DO NOTHING"
# Our own requests' impressions are most of the log, and the age of their request gives them away.
_WORTH_REMEMBERING = f"""
    SELECT event, user_id, item_id, {identity("archived")} AS identity FROM archived
    WHERE identity IS NOT NULL AND (event <> 'impression' OR requested_at IS NULL)"""


def are_repeats(
    connection: Connection, batch: Sequence["Incoming"], requests: Sequence[Served | None]
) -> list[bool]:
    """Whether each repeats a logged event or an earlier one of these. Hold their users' locks."""
    named = [
        (number, e.event, e.user_id, e.item_id, e.request_id, e.event_id)
        for number, e in enumerate(batch)
        if e.request_id or e.event_id
    ]
    repeats, firsts = [False] * len(batch), dict[tuple[str, ...], int]()
    for number, kind, user_id, item_id, name, stored in run_with_rows(connection, _STORED, named):
        if name is not None:
            repeats[number] = (
                bool(stored) or firsts.setdefault((kind, user_id, item_id, name), number) != number
            )

    # The archive comes second, so that an event which moves there meanwhile is still found.
    if firsts and (archived_until := ARCHIVED.get(connection)):
        unsure = {}
        for key, number in firsts.items():
            if batch[number].event == "impression" and (request := requests[number]):
                repeats[number] = request.requested_at < archived_until
            else:
                unsure[_digest(key)] = number
        for (digest,) in run_with_rows(connection, _ARCHIVED, [(digest,) for digest in unsure]):
            repeats[unsure[digest]] = True
    return repeats


def digests_of(archived: pa.Table) -> list[int]:
    """What the database must keep of these events, to know them again."""
    columns = query(_WORTH_REMEMBERING, archived=archived).to_pydict().values()
    return sorted(map(_digest, zip(*columns, strict=True)))


def remember(connection: Connection, digests: Iterable[int]) -> None:
    run_with_rows(connection, _REMEMBER, [(digest,) for digest in digests])


def _digest(key: tuple[str, ...]) -> int:
    return xxh3_64_intdigest(orjson.dumps(key)) - 2**63
