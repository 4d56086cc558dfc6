from afterclick.features.history.online_store import OnlineHistories
from afterclick.features.history.row import History, HistoryEvent


def test_rows_are_written_replaced_and_deleted(online_settings):
    store = OnlineHistories(online_settings)
    first = History().adding([HistoryEvent("click", "007", 2**53 + 1, 2**53 + 2, "é")], through=1)
    second = first.adding([HistoryEvent("purchase", "NA", 5, 6)], through=2)
    store.write({"a": first, "b": first})
    store.write({"a": second})
    assert OnlineHistories(online_settings).read(["a", "nobody", "b", "a"]) == [
        second,
        History(),
        first,
        second,
    ]
    store.delete("a")
    assert store.read(["a", "b"]) == [History(), first]
