import json
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import duckdb
import pyarrow as pa
import pytest
from typer.testing import CliRunner

from afterclick.cli.main import app
from afterclick.clock import DAY, HOUR, SECOND, to_datetime
from afterclick.errors import InputError
from afterclick.eventlog import archive
from afterclick.eventlog.archive import apply_retention
from afterclick.eventlog.events import Incoming
from afterclick.eventlog.requests import RequestRecorder
from afterclick.experiments.report import experiment_report
from afterclick.integrations import log_changes
from afterclick.integrations.warehouse import TABLES, export_log
from afterclick.online.forget import forget
from afterclick.settings import Settings
from afterclick.storage import Location
from tests.support.events import START, LogBench
from tests.support.studies import with_experiment

PAGE = Path(__file__).parents[2] / "docs" / "integrations.md"


class Killed(BaseException):
    pass


def die(*_):
    raise Killed


@pytest.fixture
def folder(tmp_path):
    return Location(str(tmp_path / "warehouse"))


def table(folder, name):
    return pa.concat_tables(file.read_parquet() for file in (folder / name).children())


def column(folder, name, column):
    return sorted(table(folder, name)[column].to_pylist())


def visit(bench, user_id="u", **fields):
    served, recorder = bench.served(user_id, **fields), RequestRecorder(bench.engine)
    request_id = bench.signer.sign(served)
    recorder.add(request_id, served, ["a1", "b2"], [0.5, 0.25], {"device": "phone"})
    recorder.flush()
    bench.log.append(
        [Incoming(kind, user_id, "a1", request_id=request_id) for kind in ("impression", "click")]
    )
    return request_id


def test_rows_have_their_model_arm_trigger_and_scenario(storage_settings):
    bench, folder = LogBench(storage_settings), Location(storage_settings.storage_url) / "warehouse"
    origin = {"model": "v2", "arm": "treatment", "experiment": "e", "trigger_id": "a0", "scenario": "cart"}
    request_id = visit(bench, **origin)
    bench.now += SECOND
    bench.log.append([Incoming("purchase", "u", "a1", value=5), Incoming("click", "u", "z", None, "made up")])

    arguments = ["export-log", "-o", folder.url, "--json"]
    printed = (
        CliRunner(env=bench.settings.environment()).invoke(app, arguments, catch_exceptions=False).output
    )
    assert json.loads(printed) == dict.fromkeys(TABLES, 0) | {"export": 1, "events": 4, "requests": 1}
    *ours, other = table(folder, "events").to_pylist()
    [request] = table(folder, "requests").to_pylist()
    for row in (*ours, request):
        assert (
            row.items() >= {**origin, "requested_at": to_datetime(START), "user_id": "u", "export": 1}.items()
        )
    assert [row["credited_request_id"] for row in ours] == [request_id] * 3
    assert (other["request_id"], other["credited_request_id"], other["arm"]) == ("made up", None, None)
    assert (request["item_ids"], request["scores"]) == (["a1", "b2"], [0.5, 0.25])
    assert table(folder, "events").schema.metadata[b"afterclick.format"] == b"1"
    assert sum(export_log(bench.settings, folder).values()) == 2  # its number, and no rows


def test_the_manuals_query_gives_the_reports_totals(database_settings, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(archive, "CHUNK", 50)
    shop, rarely = with_experiment(database_settings), Location(str(tmp_path / "rarely"))
    [query] = re.findall(r"```sql\n(.*?)```", PAGE.read_text(), re.DOTALL)

    def check(folder):
        counts = export_log(database_settings, folder)
        with duckdb.connect() as db:
            found = db.sql(query.replace("warehouse/", f"{folder.name}/").replace("'my-test'", "'e'"))
            totals = {row.pop("arm"): row for row in found.to_arrow_table().to_pylist()}
        arms = experiment_report(shop.deployments, "e").arms
        assert totals == {
            name: {key: getattr(arm, key) for key in totals[name]} for name, arm in arms.items()
        }
        for name, key in (("events", "id"), ("requests", "request_id")):
            assert len(set(keys := column(folder, name, key))) == len(keys)
        return counts

    shop.browse(20, {"v1": 0.3, "v2": 0.5}, days=2)
    unshown, late = shop.visit("u1"), shop.visit("u2")
    unshown.send("click", "x1")
    late.send("impression", "x2")
    shop.send(Incoming("purchase", "u2", "x2", shop.now, value=7, order_id="o"))
    shop.send(Incoming("refund", "u2", "x2", value=1, order_id="o"))
    shop.send(Incoming("click", "u2", "x3", personalise=False))
    shop.flush()
    check(folder), check(rarely)

    unshown.send("impression", "x1")
    late.send("click", "x2", timestamp=shop.now - HOUR)  # which claims a purchase that is already exported
    shop.browse(20, {"v1": 0.3, "v2": 0.5})
    forget(database_settings, "u3")
    assert check(folder).items() >= {"corrections": 1, "refunds": 0}.items()

    shop.browse(20, {"v1": 0.3, "v2": 0.5})
    shop.now += 89 * DAY
    shop.browse(20, {"v1": 0.3, "v2": 0.5})
    assert apply_retention(shop.deployments.engine, database_settings, shop.now + DAY) > 300
    shop.send(Incoming("refund", "u2", "x2", value=2, order_id="o"))  # of a purchase that is in the archive
    shop.flush()
    assert (check(folder)["corrections"], check(rarely)["corrections"]) == (0, 1)
    check(Location(str(tmp_path / "new")))


def test_a_request_that_is_recorded_late_or_half_archived_is_exported_once(
    local_settings, folder, monkeypatch
):
    bench = LogBench(local_settings)
    request_ids = [visit(bench)]
    export_log(local_settings, folder)
    request_ids.append(visit(bench, requested_at=START - DAY))
    apply_retention(bench.engine, local_settings, START + 100 * DAY)
    request_ids.append(visit(bench, requested_at=START - 2 * DAY))
    monkeypatch.setattr(archive, "delete", die)
    with pytest.raises(Killed):
        apply_retention(bench.engine, local_settings, START + 100 * DAY)

    export_log(local_settings, folder)
    assert column(folder, "requests", "request_id") == sorted(request_ids)


@pytest.mark.parametrize(
    ("step", "calls"), [("write_parquet", 2), ("write_json", 0), ("move", 0), ("move", 2)]
)
def test_an_export_that_dies_leaves_nothing_twice_or_half(local_settings, folder, monkeypatch, step, calls):
    monkeypatch.setattr(log_changes, "EVENTS_AT_ONCE", 2)
    bench = LogBench(local_settings)
    request_ids = [visit(bench) for _ in range(3)]
    steps = iter([getattr(Location, step)] * calls + [die])
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Location, step, lambda *arguments: next(steps)(*arguments))
        export_log(local_settings, folder)
    loaded = {file: file.read_bytes() for file in (folder / "events").children()}

    request_ids.append(visit(bench))
    export_log(local_settings, folder)
    assert column(folder, "events", "id") == list(range(1, 9))
    assert column(folder, "requests", "request_id") == sorted(request_ids)
    assert {file: file.read_bytes() for file in loaded} == loaded


def test_exports_and_writers_can_run_at_once(database_settings, folder):
    bench, request_ids = LogBench(database_settings), []
    jobs = [lambda n=n: request_ids.extend([visit(bench, f"u{n}") for _ in range(10)]) for n in range(3)]
    jobs += [lambda: [export_log(database_settings, folder) for _ in range(5)]] * 2
    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(lambda job: job(), jobs))
    assert export_log(database_settings, folder)["export"] == 11
    assert column(folder, "events", "id") == list(range(1, 61))
    assert column(folder, "requests", "request_id") == sorted(request_ids)


def test_a_folder_that_would_get_rows_twice_or_lose_some_is_refused(local_settings, folder, tmp_path):
    export_log(local_settings, folder)
    with pytest.raises(InputError, match="another database"):
        export_log(Settings.from_environment(tmp_path / "other"), folder)
    state = folder / "_export.json"
    with pytest.raises(InputError, match="Cannot export to"):
        export_log(local_settings, state)
    state.write_json(state.read_json() | {"format": 2})
    with pytest.raises(InputError, match="newer afterclick"):
        export_log(local_settings, folder)
    state.delete()
    with pytest.raises(InputError, match="holds tables"):
        export_log(local_settings, folder)
