"""Records of rank requests. They enrol users, and hold the scores that observed clicks are compared with.

A record and its events can be stored in either order. Both writers hold the user's lock and look for
the other's rows, so whichever comes second counts the pair, and it is counted once.
"""

import struct
import threading
from collections import deque
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import orjson
from sqlalchemy import Connection, Engine

from afterclick.db.bulk import run_with_rows
from afterclick.db.database import OUTAGES, writing
from afterclick.db.locks import hold_users_until_commit
from afterclick.eventlog.request_ids import Served
from afterclick.eventlog.rollups import Rollups, Sums
from afterclick.eventlog.rounds import current_round
from afterclick.eventlog.shown import impressions_of

MAX_WAITING = 20_000  # records kept through an outage; older ones are lost
MAX_ITEMS = 200  # of a longer reply, only the top is recorded
_GROUP = 500

_INSERT = """
    INSERT INTO requests (request_id, requested_at, user_id, item_ids, scores, context, stored_round)
    VALUES {rows} ON CONFLICT (request_id) DO NOTHING RETURNING request_id"""
_SCORES = """
    WITH wanted (request_id) AS (VALUES {rows})
    SELECT request_id, item_ids, scores FROM wanted JOIN requests USING (request_id)
    WHERE scores IS NOT NULL"""


class _Record(NamedTuple):
    request_id: str
    served: Served
    item_ids: bytes
    scores: bytes | None
    context: str | None


class RequestRecorder:
    """Takes records without waiting, and stores them in groups."""

    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._waiting: deque[_Record] = deque(maxlen=MAX_WAITING)
        self._group: list[_Record] = []
        self._flushing = threading.Lock()

    def add(
        self,
        request_id: str,
        served: Served,
        item_ids: Sequence[str],
        scores: Sequence[float] | None = None,
        context: Mapping[str, str | None] | None = None,
    ) -> None:
        """`scores` are given only if they are click probabilities."""
        top = list(item_ids[:MAX_ITEMS])
        packed = None if scores is None else struct.pack(f"<{len(top)}f", *scores[:MAX_ITEMS])
        described = orjson.dumps(dict(context)).decode() if context else None
        self._waiting.append(_Record(request_id, served, orjson.dumps(top), packed, described))

    def flush(self) -> None:
        """Store what was added so far. If the database is down, this raises and the records keep waiting."""
        with self._flushing:
            for _ in range(len(self._waiting) // _GROUP + 1 + bool(self._group)):
                group = self._group or [
                    self._waiting.popleft() for _ in range(min(_GROUP, len(self._waiting)))
                ]
                self._group = []
                if not group:
                    return
                try:
                    with writing(self._engine) as connection:
                        _store(connection, group)
                except OUTAGES:
                    self._group = group
                    raise


def recorded_scores(connection: Connection, request_ids: Collection[str]) -> dict[str, dict[str, float]]:
    """Each item's click probability, for those of these requests that have a record with any."""
    rows = run_with_rows(connection, _SCORES, [(request_id,) for request_id in request_ids])
    return {request_id: _by_item(item_ids, scores) for request_id, item_ids, scores in rows}


def calibration_sums(event: str, score: float | None) -> Sums:
    if score is None or event not in ("impression", "click"):
        return {}
    return {"scored_clicks": 1} if event == "click" else {"scored_impressions": 1, "predicted_clicks": score}


def _store(connection: Connection, records: list[_Record]) -> None:
    now = current_round(connection)  # before the users' locks, as every writer of the log takes them
    hold_users_until_commit(connection, "log", (record.served.user_id for record in records))
    rows = [
        (r.request_id, r.served.requested_at, r.served.user_id, r.item_ids.decode(), r.scores, r.context, now)
        for r in records
    ]
    # A commit whose answer was lost is tried again, and must not count again.
    stored = {request_id for (request_id,) in run_with_rows(connection, _INSERT, rows)}
    fresh = [record for record in records if record.request_id in stored]
    rollups = Rollups()
    for record in fresh:
        rollups.add(record.served, {"requests": 1})
    for served, sums in _early_events(connection, fresh):
        rollups.add(served, sums)
    rollups.write(connection)


def _early_events(connection: Connection, records: list[_Record]) -> Iterable[tuple[Served, Sums]]:
    scored = {r.request_id: (r.served, r.item_ids, r.scores) for r in records if r.scores}
    wanted = [(served.user_id, request_id) for request_id, (served, _, _) in scored.items()]
    scores_of = cache(lambda request_id: _by_item(*scored[request_id][1:]))
    for request_id, item_id, clicked in impressions_of(connection, wanted):
        for event in ("impression", "click") if clicked else ("impression",):
            yield scored[request_id][0], calibration_sums(event, scores_of(request_id).get(item_id))


def _by_item(item_ids: bytes | str, scores: bytes) -> dict[str, float]:
    return dict(zip(orjson.loads(item_ids), struct.unpack(f"<{len(scores) // 4}f", scores), strict=True))
