from unittest import mock

import pytest

from afterclick.clock import HOUR, SECOND
from afterclick.evaluation.retrieval import recall_at
from afterclick.retrieval.graph import retrieve_rows
from tests.support.logs import START, build, event


def test_recall_is_measured_on_a_few_refresh_intervals_of_every_partition(tmp_path):
    """Half the clicks are on the one item that everybody clicks, and half on one that is sold out."""
    shown = [
        event("impression", f"u{n}", f"i{n % 2}", HOUR + n * 10 * SECOND, request_id=f"r{n}", clicked=True)
        for n in range(1500)
    ]
    catalogue = [{"item_id": "i0"}, {"item_id": "i1", "available": False}]
    splits = {"validation_from": START, "test_from": START}
    dataset = build(
        tmp_path, [event("click", "a", "i0", 0), *shown], catalogue=catalogue, partitions=3, **splits
    )
    with mock.patch("afterclick.evaluation.retrieval.retrieve_rows", wraps=retrieve_rows) as recall:
        assert recall_at(dataset, (1,)) == {1: pytest.approx(0.5, abs=0.06)}
    instants = [call.args[3] for call in recall.call_args_list]
    assert (len(instants), len(set(instants)), instants) == (300, 20, sorted(instants))
