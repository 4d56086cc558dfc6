"""How a stream's messages become events, by the same config and SQL as the rows of a file."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import orjson

from afterclick.config.data import ReadingConfig
from afterclick.data.assemble.customers import name_visitors
from afterclick.data.assemble.requests import add_flagged_clicks
from afterclick.data.columns import EVENT_COLUMNS, HTTP_COLUMNS
from afterclick.data.events import add_values, parse_events
from afterclick.data.read.accounts import RowAccounts
from afterclick.data.read.columns import Column
from afterclick.data.read.messages import MessageReader
from afterclick.data.read.relation import blaming
from afterclick.data.workspace import open_workspace

# A byte-order mark, or the five bytes by which a schema registry's serialiser names the schema.
_PREFIX = re.compile(rb"\xef\xbb\xbf|\0....(?=\{)", re.DOTALL)
_FIELDS = (*HTTP_COLUMNS, "personalise")
_ORIGIN = (
    "coalesce(_origin, _row) AS _message",
    "CASE WHEN _origin IS NULL THEN 1 ELSE _place END AS _place",
)


class MessageEvent(NamedTuple):
    fields: dict[str, Any]  # those of /v1/events that are filled; a timestamp is in microseconds
    place: int | None  # among the message's items, from 1; None if it comes of the column `impressions`
    click_name: int | None  # a hash of what the message calls a click, if the config names clicks


def read_messages(messages: Sequence[bytes | None], reading: ReadingConfig) -> list[list[MessageEvent] | str]:
    """For each message, its events or why it cannot be used. An empty or an ignored one has no events."""
    faults, objects, keys = dict[int, str](), dict[int, str](), set[str]()
    for number, message in enumerate(messages):
        if message:
            content = message[prefix.end() :] if (prefix := _PREFIX.match(message)) else message
            if (parsed := _object(content)) is None:
                faults[number] = "the message is not a JSON object in UTF-8"
            else:
                objects[number] = content.decode()
                keys.update(parsed)
    events = defaultdict(list)
    if numbers := list(objects):
        rows, rejects = _parse(list(objects.values()), keys, reading)
        faults |= {numbers[index]: reason for index, reason in rejects}
        for index, place, name, *values in rows:
            fields = {key: value for key, value in zip(_FIELDS, values, strict=True) if value is not None}
            events[numbers[index]].append(MessageEvent(fields, place, name))
    return [faults.get(number) or events[number] for number in range(len(messages))]


def _object(content: bytes) -> dict[str, Any] | None:
    try:
        parsed = orjson.loads(content)
    except orjson.JSONDecodeError:
        return None
    return parsed if isinstance(parsed, dict) else None


def _parse(
    objects: list[str], keys: set[str], reading: ReadingConfig
) -> tuple[list[tuple[Any, ...]], list[tuple[Any, ...]]]:
    with open_workspace(reading.time_zone) as space, blaming("the message"):
        reader = MessageReader(space, "events", _columns(reading), reading, RowAccounts(space))
        reader.stage_messages(objects, keys)
        parse_events(reader, carry=_ORIGIN)
        add_values(reader, order="_message")
        add_flagged_clicks(space)
        name_visitors(space)
        # The log wants a user even of an event that it will store under none.
        space.run("UPDATE events SET user_id = 'nobody' WHERE user_id IS NULL AND NOT personalise")
        name = "_name" if "click" in reading.event_names else "NULL"
        values = ("epoch_us(timestamp)" if key == "timestamp" else key for key in _FIELDS)
        return (
            space.rows(f"SELECT _message, _place, {name}, {', '.join(values)} FROM events ORDER BY 1, rowid"),
            space.rows('SELECT "row" - 1, first(reason ORDER BY rowid) FROM rejects GROUP BY 1'),
        )


def _columns(reading: ReadingConfig) -> list[Column]:
    columns = dict(EVENT_COLUMNS)
    # As over HTTP, a request id may be longer than other ids, and an event needs no time.
    columns["request_id"] = replace(columns["request_id"], kind="text")
    if all(name.endswith("?") for name in reading.columns.get("timestamp") or ()):
        columns["timestamp"] = replace(columns["timestamp"], missing=None)
    return list(columns.values())
