import redis

from afterclick.features.history.row import History, HistoryEvent
from afterclick.online.store import OnlineHistories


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


def test_deleting_leaves_nothing(online_settings):
    store = OnlineHistories(online_settings)
    store.write({"gone": History().adding([HistoryEvent("click", "a private item", 1, 1)], through=1)})
    for user_id in ("gone", "never seen"):
        store.delete(user_id)
    if online_settings.redis_url:
        with redis.Redis.from_url(online_settings.redis_url) as client:
            assert client.keys() == []
    else:
        stored = b"".join(file.read_bytes() for file in online_settings.home.glob("online.db*"))
        assert not any(text in stored for text in (b"a private item", b"gone", b"never seen"))
