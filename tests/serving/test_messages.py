import json

import pytest

from afterclick.data.columns import HTTP_COLUMNS
from afterclick.data.event_kinds import EVENT_KINDS
from afterclick.errors import InputError
from afterclick.eventlog.events import Incoming
from afterclick.eventlog.export import export_events
from afterclick.serving.messages import Event
from afterclick.storage import Location
from tests.support.events import LogBench


def parse(**fields):
    return Event.from_json(json.dumps(fields).encode())


@pytest.mark.parametrize("kind", EVENT_KINDS)
def test_each_kind_is_accepted(kind):
    assert parse(event=kind, user_id="u", item_id="i").incoming() == Incoming(kind, "u", "i")


def test_only_the_server_logs_a_login():
    with pytest.raises(InputError, match="event: Input should be 'impression', 'click'"):
        parse(event="login", user_id="u", item_id="i")


def test_every_column_that_is_declared_so_goes_from_a_message_to_the_export(local_settings, tmp_path):
    sent = {
        name: f"my {name}" if column.type == "VARCHAR" else number
        for number, (name, column) in enumerate(HTTP_COLUMNS.items())
    } | {"event": "cart", "timestamp": "2024-03-01T00:00:00+00:00"}
    bench, out = LogBench(local_settings), Location(str(tmp_path / "export"))

    bench.log.append([parse(**sent).incoming()])
    export_events(bench.engine, local_settings, out)

    [row] = out.children()[0].read_parquet(list(sent)).to_pylist()
    assert row | {"timestamp": row["timestamp"].isoformat()} == sent
