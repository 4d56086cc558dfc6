from itertools import permutations

import pytest
from sqlalchemy import event, exc

from afterclick.eventlog.events import Incoming
from afterclick.eventlog.requests import RequestRecorder
from afterclick.eventlog.tables import totals, user_days
from tests.support.events import START, LogBench


@pytest.fixture
def bench(database_settings):
    return LogBench(database_settings)


def test_a_request_enrols_its_user_but_is_no_impression(bench):
    recorder = RequestRecorder(bench.engine)
    for offset in range(1200):
        served = bench.served(requested_at=START + 1199 - offset)
        recorder.add(bench.signer.sign(served), served, ["a1"])
    recorder.flush()
    [day] = bench.rows(user_days)
    assert (day.requests, day.impressions) == (1200, 0)
    assert (day.first_request_at, day.last_request_at) == (START, START + 1199)


def test_predictions_meet_their_events_once_whichever_is_stored_first(bench):
    recorder = RequestRecorder(bench.engine)
    for order in permutations(["record", "impression", "click"]):
        request = bench.rank()
        for step in order:
            if step == "record":
                recorder.add(request, bench.served(), ["a1", "unseen"], [0.25, 0.125])
                recorder.flush()
            else:
                bench.log.append([Incoming(step, "u", item, request_id=request) for item in ("a1", "other")])
                bench.log.append([Incoming("click", "u", "unseen", request_id=request)])
    [total] = bench.rows(totals)
    assert (total.scored_impressions, total.scored_clicks, total.predicted_clicks) == (6, 6, 1.5)


@pytest.mark.parametrize(
    "outage", [exc.OperationalError("BEGIN", None, ConnectionError()), exc.TimeoutError()]
)
def test_records_wait_through_an_outage_and_count_once(bench, outage):
    recorder = RequestRecorder(bench.engine)
    request = bench.rank()
    recorder.add(request, bench.served(), [])

    def fail(connection):
        raise outage

    event.listen(bench.engine, "begin", fail)
    with pytest.raises(type(outage)):
        recorder.flush()
    event.remove(bench.engine, "begin", fail)
    recorder.add(bench.rank(), bench.served(), [])
    recorder.flush()
    assert bench.by_arm("requests") == {"champion": 2}
    recorder.add(request, bench.served(), [])
    recorder.flush()
    assert bench.by_arm("requests") == {"champion": 2}
