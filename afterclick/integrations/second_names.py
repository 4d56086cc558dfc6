"""Trackers report one click under two names, as GA4's select_item and then view_item.

A file has both at hand. In a stream they may fall in different batches or processes, so the database keeps
hashes of the latest clicks, with what was decided for each. A click that is read again keeps that decision.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

import orjson
from sqlalchemy import Engine, delete, func, select
from xxhash import xxh3_64_intdigest

from afterclick.data.events import SAME_CLICK_WINDOW
from afterclick.db.bulk import run_with_rows
from afterclick.db.database import writing
from afterclick.eventlog.events import Incoming
from afterclick.eventlog.named_clicks import pair_key
from afterclick.eventlog.tables import named_clicks

MOST_KEPT = 200_000


class _Click(NamedTuple):
    pair: int  # its user and item
    click: int  # its event id
    name: int
    request: int | None
    timestamp: int
    repeats: int | None = None  # the click of which it is a second name


_COLUMNS = ", ".join(_Click._fields)
_STORED = f"SELECT {_COLUMNS} FROM named_clicks WHERE pair IN (VALUES {{rows}}) ORDER BY id"
_INSERT = f"INSERT INTO named_clicks ({_COLUMNS}) VALUES {{rows}}"


def second_names(engine: Engine, named: Mapping[int, tuple[Incoming, int]], now: int) -> set[int]:
    """Of these clicks, each with its name, the keys of those that repeat a click of another name."""
    if not named:
        return set()
    clicks = {key: _hashed(event, name, now) for key, (event, name) in named.items()}
    with writing(engine, lock=named_clicks.name) as connection:
        pairs = [(pair,) for pair in {click.pair for click in clicks.values()}]
        stored = [_Click(*row) for row in run_with_rows(connection, _STORED, pairs)]
        decided, new = _decide(stored, list(clicks.values()))
        run_with_rows(connection, _INSERT, new)
        newest = select(func.max(named_clicks.c.id)).scalar_subquery()
        connection.execute(delete(named_clicks).where(named_clicks.c.id <= newest - MOST_KEPT))
    return {key for key, click in clicks.items() if decided[click[:2]].repeats is not None}


def _decide(stored: list[_Click], clicks: list[_Click]) -> tuple[dict[tuple[int, int], _Click], list[_Click]]:
    decided, new = {click[:2]: click for click in stored}, []
    taken = {(click.pair, click.repeats, click.name) for click in stored}
    firsts: dict[tuple[int, int], list[_Click]] = defaultdict(list)  # by pair and minute
    for click in (click for click in stored if click.repeats is None):
        firsts[click.pair, click.timestamp // SAME_CLICK_WINDOW].append(click)
    # The one with a request must be the one that stays.
    for click in sorted(clicks, key=lambda click: (click.request is None, click.timestamp)):
        if click[:2] in decided:
            continue
        minute = click.timestamp // SAME_CLICK_WINDOW
        near = (first for step in (-1, 0, 1) for first in firsts.get((click.pair, minute + step), ()))
        free = (first for first in near if (click.pair, first.click, click.name) not in taken)
        if first := next((first for first in free if _is_second_name(click, first)), None):
            click = click._replace(repeats=first.click)
            taken.add((click.pair, first.click, click.name))
        else:
            firsts[click.pair, minute].append(click)
        decided[click[:2]] = click
        new.append(click)
    return decided, new


def _is_second_name(click: _Click, first: _Click) -> bool:
    is_near = abs(click.timestamp - first.timestamp) <= SAME_CLICK_WINDOW
    return click.name != first.name and is_near and click.request in (None, first.request)


def _hashed(event: Incoming, name: int, now: int) -> _Click:
    request = _digest(event.request_id) if event.request_id else None
    pair = pair_key(event.user_id, event.item_id)
    return _Click(pair, _digest(event.event_id), _digest(name), request, event.timestamp or now)


def _digest(*values: object) -> int:
    return xxh3_64_intdigest(orjson.dumps(values)) - 2**63
