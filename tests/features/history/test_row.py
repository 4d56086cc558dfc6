from hypothesis import given
from hypothesis import strategies as st

from afterclick.data.schema import EVENT_KINDS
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
    for kind, total, kept in zip(EVENT_KINDS, history.totals, KEPT, strict=True):
        own = [e if kind == "click" else e._replace(trigger_id=None) for e in log if e.kind == kind]
        own.sort(key=lambda e: (e.known_at, e.timestamp, e.item_id, e.trigger_id or ""))
        assert (total, list(history.events(kind))) == (len(own), own[-kept:])
