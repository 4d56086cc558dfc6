import struct

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterclick.data.event_kinds import HISTORY_KINDS
from afterclick.features.history import row
from afterclick.features.history.activity import KEPT
from afterclick.features.history.row import History, HistoryEvent

ids = st.sampled_from(["a", "007", "ÿ", "\0", '"', "😀"])
events = st.builds(
    HistoryEvent,
    st.sampled_from(["click", "cart"]),
    ids,
    st.integers(-2, 2),
    st.integers(0, 3),
    st.none() | ids,
)
# Each batch is known later than the one before, or at the same time, or earlier.
batches = st.lists(
    st.tuples(st.sampled_from([5, 5, 0, -5]), st.lists(events, min_size=3, max_size=20)), max_size=12
)


@given(batches)
def test_a_stored_row_holds_the_latest_events_of_each_kind_whatever_their_order(batches):
    history, log, now = History(), [], 0
    for step, batch in batches:
        now += step
        log += (arrived := [event._replace(known_at=now + event.known_at) for event in batch])
        before, content = history, history.to_bytes()
        history = History.from_bytes(history.adding(arrived, len(log)).to_bytes())
        assert before.to_bytes() == content

    assert history.through == len(log)
    for kind, total, kept in zip(HISTORY_KINDS, history.totals, KEPT, strict=True):
        own = [e if kind == "click" else e._replace(trigger_id=None) for e in log if e.kind == kind]
        own.sort(key=lambda e: (e.known_at, e.timestamp, e.item_id, e.trigger_id or ""))
        assert (total, list(history.events(kind))) == (len(own), own[-kept:])


CLICK = HistoryEvent("click", "a", 5, 6, "t")
# `through`, four totals, four sizes, the ids, when it was known and when it happened.
RELEASED_ROW = struct.pack("<9q4s2q", 7, 0, 1, 0, 0, 0, 4, 0, 0, b"a\xfft\xff", 6, 5)


def add_a_kind(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(row, "HISTORY_KINDS", (*HISTORY_KINDS, "later"))
    monkeypatch.setattr(row, "KINDS", len(HISTORY_KINDS) + 1)
    monkeypatch.setattr(row, "KEPT", (*KEPT, 2))


def test_a_new_kind_changes_no_row_that_lacks_it(monkeypatch):
    assert History().adding([CLICK], 7).to_bytes() == RELEASED_ROW
    add_a_kind(monkeypatch)

    assert History.from_bytes(RELEASED_ROW) == History().adding([CLICK], 7)
    assert History.from_bytes(RELEASED_ROW).to_bytes() == RELEASED_ROW


def test_a_row_with_a_new_kind_is_read_with_that_kind_and_without(monkeypatch):
    later = [HistoryEvent("later", f"i{n}", n, n) for n in range(3)]
    with monkeypatch.context() as newer:
        add_a_kind(newer)
        content = History.from_bytes(RELEASED_ROW).adding(later, 2**50).to_bytes()
        stored = History.from_bytes(content)
        assert (stored.through, stored.totals[-1]) == (2**50, 3)
        assert [*stored.events("click"), *stored.events("later")] == [CLICK, *later[1:]]

    assert History.from_bytes(content) == History().adding([CLICK], 2**50)


def test_a_kind_without_a_history_is_passed_over():
    assert History().adding([HistoryEvent("refund", "a", 1, 1), CLICK], 7).to_bytes() == RELEASED_ROW
