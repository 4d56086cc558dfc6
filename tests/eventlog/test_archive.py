import pyarrow as pa
import pytest

from afterclick.clock import DAY, HOUR, micros
from afterclick.data.schema import EVENTS
from afterclick.eventlog import archive
from afterclick.eventlog.archive import apply_retention, archive_location, read_events
from afterclick.eventlog.events import Incoming
from afterclick.eventlog.export import export_events
from afterclick.eventlog.requests import RequestRecorder
from afterclick.eventlog.tables import events, orders, requests
from afterclick.storage import Location
from tests.support.events import START, LogBench


@pytest.fixture
def bench(backend_settings, monkeypatch):
    """Ten days, each with a request and three events; the first three days' triggers were given."""
    monkeypatch.setattr(archive, "CHUNK", 4)
    bench = LogBench(backend_settings)
    recorder = RequestRecorder(bench.engine)
    for day in range(10):
        bench.now = START + day * DAY
        served = bench.served(trigger_id="a0", trigger_given=day < 3)
        request = bench.signer.sign(served)
        recorder.add(request, served, ["a1"], [0.5], {"device": f"d{day}"})
        bench.now += HOUR
        kinds = ("impression", "click", "purchase")
        bench.log.append([Incoming(kind, "u", "a1", None, request, f"{kind}{day}", 2.0) for kind in kinds])
    recorder.flush()
    return bench


def exported(bench, folder):
    out = Location(str(folder))
    received_before = export_events(bench.engine, bench.settings, out, ["device"])
    return received_before, pa.concat_tables(file.read_parquet() for file in out.children())


def test_the_export_has_what_training_needs(bench, tmp_path):
    received_before, table = exported(bench, tmp_path / "out")
    assert received_before == bench.now + 1
    assert table.column_names == [*EVENTS.names, "event_id", "order_id", "customer_id", "device"]
    assert table["trigger_id"].to_pylist() == ["a0"] * 9 + [None] * 21
    first = table.to_pylist()[0]
    assert (micros(first["requested_at"]), micros(first["received_at"])) == (START, START + HOUR)
    assert first["device"] == "d0"
    bench.log.append([Incoming("click", "u", "a1")])
    assert bench.rows(events)[-1].received_at == received_before


def test_an_empty_log_exports_nothing(local_settings, tmp_path):
    assert (
        export_events(LogBench(local_settings).engine, local_settings, Location(str(tmp_path / "o"))) is None
    )
    assert not (tmp_path / "o").exists()


@pytest.mark.parametrize(("days", "moved"), [(89, 0), (96, 18), (200, 30)])
def test_retention_changes_neither_the_export_nor_the_reports(bench, tmp_path, days, moved):
    before = exported(bench, tmp_path / "before")
    assert apply_retention(bench.engine, bench.settings, START + days * DAY) == moved
    assert len(bench.rows(events)) == 30 - moved
    archived = sum(
        file.read_parquet().num_rows for file in archive_location(bench.settings, "requests").children()
    )
    assert (archived > 0, archived + len(bench.rows(requests))) == (moved > 0, 10)
    assert exported(bench, tmp_path / "after") == before
    assert (bench.by_arm("gmv"), len(bench.rows(orders))) == ({"champion": 20}, 10)
    middle = read_events(bench.engine, bench.settings, START + 4 * DAY + HOUR, START + 8 * DAY + HOUR)
    assert sum(chunk.num_rows for chunk in middle) == 12


@pytest.mark.parametrize("step", ["write_parquet", "delete"])
def test_retention_that_fails_halfway_loses_and_repeats_nothing(bench, tmp_path, monkeypatch, step):
    before = exported(bench, tmp_path / "before")
    apply_retention(bench.engine, bench.settings, START + 92 * DAY)

    def fail(*_):
        raise OSError("no space left")

    with monkeypatch.context() as broken, pytest.raises(OSError):
        broken.setattr(Location if step == "write_parquet" else archive, step, fail)
        apply_retention(bench.engine, bench.settings, START + 96 * DAY)
    assert exported(bench, tmp_path / "failed") == before
    apply_retention(bench.engine, bench.settings, START + 96 * DAY)
    assert exported(bench, tmp_path / "after") == before


@pytest.mark.parametrize("released", [False, True], ids=["archived today", "archived by the first release"])
def test_an_archived_event_is_still_known_when_it_is_sent_again(bench, released):
    again = [Incoming(r.event, "u", "a1", None, r.request_id, r.event_id) for r in bench.rows(events)]
    bench.now = START + 96 * DAY
    apply_retention(bench.engine, bench.settings, bench.now)
    if released:
        with bench.engine.begin() as connection:
            connection.exec_driver_sql("DELETE FROM archived_events")
            connection.exec_driver_sql("DELETE FROM variables WHERE name = 'archive_remembered'")
        apply_retention(bench.engine, bench.settings, bench.now)
    new = again[2]._replace(event_id="another", timestamp=START)
    assert [receipt[:2] for receipt in bench.log.append(again, [new])] == [(0, 30), (1, 0)]


def test_a_file_from_before_a_column_was_added_reads_like_the_rest(bench):
    apply_retention(bench.engine, bench.settings, START + 96 * DAY)
    before = pa.concat_tables(read_events(bench.engine, bench.settings, 0, bench.now + 1))
    file = archive_location(bench.settings, "events").children()[0]
    older = file.read_parquet().drop_columns("position")
    file.write_parquet(older.select(older.column_names[::-1]))

    assert pa.concat_tables(read_events(bench.engine, bench.settings, 0, bench.now + 1)) == before
