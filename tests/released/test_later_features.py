"""What came after release 0.1.0 works on the log that it left."""

import pyarrow.parquet as pq

from tests.released.home import post
from tests.released.test_upgrade import ANSWERS, ask, home, read_whole_log
from tests.support.server import in_process

__all__ = ["home"]


def test_the_releases_log_can_be_exported_refunded_and_joined_to_a_customer(home, tmp_path):
    def export():
        return ask(home, "export-log", "-o", str(tmp_path / "warehouse"))

    assert export()["events"] == sum(ANSWERS["log"]["events"].values())
    requests = pq.read_table(tmp_path / "warehouse" / "requests").to_pandas()
    user_id = ANSWERS["log"]["user_id"]
    assert (requests["user_id"] == user_id).sum() == ANSWERS["log"]["of_user"]["requests"]

    *_, sale = (row for row in read_whole_log(home) if row["event"] == "purchase")
    refund = {"event": "refund", "user_id": sale["user_id"], "item_id": sale["item_id"]}
    with in_process(home) as client:
        post(client, "/v1/events", {"events": [refund]})
        assert not post(client, "/v1/rank", {"user_id": user_id, "customer_id": "ann"})["degraded"]
    assert export()["refunds"] == 1
    refunds = pq.read_table(tmp_path / "warehouse" / "refunds").to_pylist()
    assert [(row["id"], row["refunded"]) for row in refunds] == [(sale["id"], sale["value"])]
    assert ask(home, "forget", "ann")["removed"]["events"] > ANSWERS["log"]["of_user"]["events"]
