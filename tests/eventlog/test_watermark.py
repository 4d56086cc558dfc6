import threading
from concurrent.futures import ThreadPoolExecutor, wait

import pytest

from afterclick.eventlog.events import Incoming
from afterclick.eventlog.rollups import Rollups
from afterclick.eventlog.watermark import advance_watermark, last_settled_id
from tests.support.events import START, LogBench


@pytest.mark.parametrize(("reader", "expected"), [(advance_watermark, START + 1), (last_settled_id, 1)])
def test_a_reader_waits_for_a_batch_that_is_stamped_but_not_committed(
    database_settings, monkeypatch, reader, expected
):
    bench, stamped, may_commit = LogBench(database_settings), threading.Event(), threading.Event()
    monkeypatch.setattr(Rollups, "write", lambda *_: (stamped.set(), may_commit.wait()))
    with ThreadPoolExecutor(2) as pool:
        pool.submit(bench.log.append, [Incoming("click", "u", "a1")])
        stamped.wait()
        answer = pool.submit(reader, bench.engine)
        wait([answer], timeout=0.2)  # a chance to answer too early
        may_commit.set()
    assert answer.result() == expected
