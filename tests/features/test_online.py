from afterclick.features.history import Event, History
from afterclick.features.online import OnlineHistories


def test_rows_are_written_replaced_and_deleted(online_settings):
    store = OnlineHistories(online_settings)
    first = History().adding([Event("click", "007", 2**53 + 1, 2**53 + 2, "é")], through=1)
    second = first.adding([Event("purchase", "NA", 5, 6)], through=2)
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
