import json

import pytest
from typer.testing import CliRunner

from afterclick.cli.online import app
from afterclick.clock import DAY
from afterclick.errors import InputError
from afterclick.features.history import History
from afterclick.online.forget import forget
from afterclick.online.materialize import materialize
from afterclick.online.recovery import bases_location
from afterclick.store.archive import read_events
from afterclick.store.events import Incoming
from afterclick.store.requests import RequestRecorder
from afterclick.store.tables import events, orders, requests, user_days


def visit(replica, *user_ids):
    recorder = RequestRecorder(replica.engine)
    for user_id in user_ids:
        request = replica.rank(user_id)
        recorder.add(request, replica.served(user_id), ["i1"])
        replica.ingest.add(
            [Incoming(kind, user_id, "i1", request_id=request) for kind in ("click", "purchase")]
        )
    recorder.flush()


def test_a_user_leaves_every_store_and_old_files_do_not_bring_them_back(replica, online_dataset):
    visit(replica, "u1", "u2")
    replica.now += 100 * DAY
    assert replica.upkeep.retain(replica.now) == 4
    visit(replica, "u1", "u2")
    other = replica.clicked("u2")

    assert forget(replica.settings, "u1") == {"events": 4, "requests": 2, "histories": 1}
    for table in (events, requests, orders, user_days):
        assert {row.user_id for row in replica.rows(table)} == {"u2"}
    logged = read_events(replica.engine, replica.settings, 0, replica.now + 1)
    assert [user for chunk in logged for user in chunk["user_id"].to_pylist()] == ["u2"] * 4
    [bases] = bases_location(replica.settings).children()
    assert "u1" not in bases.read_parquet()["user_id"].to_pylist()

    materialize(online_dataset, replica.settings)
    assert (replica.history("u1"), replica.clicked("u2")) == (History(), other)
    visit(replica, "u1")
    materialize(online_dataset, replica.settings)
    assert replica.clicked("u1") == ["i1"]


def test_the_command_says_what_remains_and_no_file_holds_the_id(local_replica):
    user, home = "o'brien@example.com", local_replica.settings.home
    visit(local_replica, user, "u2")
    result = json.loads(CliRunner().invoke(app, ["forget", user, "--home", home, "--json"]).stdout)
    assert result["removed"] == {"events": 2, "requests": 1, "histories": 1}
    assert all(word in " ".join(result["remains"]) for word in ("bundles", "source files"))
    assert [file for file in home.rglob("*") if file.is_file() and user.encode() in file.read_bytes()] == []


def test_a_wrong_home_is_not_taken_for_success(tmp_path):
    with pytest.raises(InputError, match="--home"):
        CliRunner().invoke(app, ["forget", "u1", "--home", tmp_path / "typo"], catch_exceptions=False)
