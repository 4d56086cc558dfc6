import pyarrow as pa
import pytest

from afterclick.features.history.timeline import histories_of, timeline_query
from afterclick.features.sql import query

_EVENTS = """
    SELECT event, 'u' AS user_id, 'i' AS item_id, NULL::VARCHAR AS request_id, NULL::VARCHAR AS trigger_id,
        false AS sampled, 1::BIGINT AS time, 1::BIGINT AS known_at FROM kinds"""


@pytest.mark.parametrize("others", [[], ["cart"]])
def test_a_kind_without_a_history_is_left_out(others):
    timeline = query(timeline_query(_EVENTS), kinds=pa.table({"event": ["refund", *others]}))

    assert len(timeline) == len(others)
    assert [len(list(rows["u"].events("cart"))) for rows in histories_of(timeline, 10)] == [1] * len(others)
