import pytest

from afterclick.clock import DAY, HOUR, SECOND, wall_clock
from afterclick.db.database import open_database
from afterclick.errors import InputError
from afterclick.eventlog.clock import SharedClock, note_end_of_data, start_clock
from afterclick.eventlog.events import EventLog, Incoming
from afterclick.eventlog.tables import events
from afterclick.eventlog.watermark import advance_watermark
from tests.support.events import LogBench

END = 14_000 * DAY


@pytest.fixture
def engine(database_settings):
    engine = open_database(database_settings)
    note_end_of_data(engine, END)
    return engine


def about(instant):
    return pytest.approx(instant, abs=100 * SECOND, rel=0)


def test_the_wall_clock_is_the_default_and_ignores_clients(engine):
    clock = SharedClock(engine, wall=lambda: 5 * DAY)
    assert (clock(), clock.arrival(DAY), clock.replay) == (5 * DAY, 5 * DAY, False)


def test_a_replay_starts_at_the_end_of_the_data_even_after_serving_on_the_wall_clock(
    engine, database_settings
):
    advance_watermark(engine, wall_clock())
    start_clock(engine, "replay")
    EventLog(engine, SharedClock(engine), list).append([Incoming("click", "u", "a1")])
    assert LogBench(database_settings).rows(events)[0].received_at == about(END)


def test_a_jump_reaches_other_replicas_and_survives_a_restart(engine):
    start_clock(engine, "replay")
    ours, theirs = SharedClock(engine), SharedClock(engine)
    EventLog(engine, ours, list).append([Incoming("click", "u", "a1", END + DAY)])
    theirs.pull()
    assert theirs.arrival() > END + DAY
    assert theirs.arrival(END + 2 * DAY) == END + 2 * DAY
    theirs.sync()
    start_clock(engine, "replay")
    assert SharedClock(engine)() == about(END + 2 * DAY)


def test_on_a_replay_things_arrive_at_their_own_time_unless_they_are_late(engine):
    start_clock(engine, "replay")
    clock = SharedClock(engine)
    assert clock.arrivals([END + DAY, END + HOUR]) == [END + DAY, END + HOUR]
    assert clock.arrival(END + DAY) == END + DAY
    assert [clock.arrival(END + HOUR) for _ in range(2)] == [END + DAY + 1, END + DAY + 2]
    with pytest.raises(InputError, match="future"):
        clock.arrival(wall_clock() + 365 * DAY)


def test_a_running_replay_follows_newer_data(engine):
    start_clock(engine, "replay")
    clock = SharedClock(engine)
    note_end_of_data(engine, END + 9 * DAY)
    clock.sync()
    assert clock() == about(END + 9 * DAY)


def test_the_wall_clock_is_refused_once_a_replay_has_overtaken_it(engine):
    start_clock(engine, "replay")
    EventLog(engine, SharedClock(engine), list).append([Incoming("click", "u", "a1", wall_clock() + DAY)])
    with pytest.raises(InputError, match="--clock replay"):
        start_clock(engine, "wall")


def test_a_replay_that_stood_idle_resumes_where_it_left_off(engine, monkeypatch):
    start_clock(engine, "replay")
    EventLog(engine, SharedClock(engine), list).append([Incoming("click", "u", "a1", END + HOUR)])

    def next_week():
        return wall_clock() + 7 * DAY

    monkeypatch.setattr("afterclick.eventlog.clock.wall_clock", next_week)
    start_clock(engine, "replay")
    assert SharedClock(engine, next_week)() == about(END + HOUR)


def test_a_request_follows_its_click_even_if_the_replay_has_run_ahead_of_both(engine, database_settings):
    start_clock(engine, "replay")
    advance_watermark(engine, END + HOUR)
    EventLog(engine, SharedClock(engine), list).append([Incoming("click", "u", "a1", END + SECOND)])
    [click], clock = LogBench(database_settings).rows(events), SharedClock(engine)
    assert END + HOUR <= click.received_at < clock.arrival(END + 2 * SECOND)
