import pyarrow.parquet as pq

from afterclick.config.load import parse_config
from afterclick.evaluation import sequences
from afterclick.storage import Location
from tests.support.files import browsing, event, write


def test_each_impression_has_the_earlier_clicks_paired_with_their_triggers(tmp_path, monkeypatch):
    monkeypatch.setattr(sequences, "ROWS_AT_A_TIME", 7)
    visit = [event(0, "click", "x", "a")]
    for minutes, item in [(10, "b"), (20, "c"), (30, "d")]:
        visit += [event(minutes, "impression", "x", item, item), event(minutes + 1, "click", "x", item, item)]
    config = parse_config({"data": {"events": write(tmp_path / "e.parquet", browsing() + visit)}})

    written = sequences.export_sequences(config, Location(str(tmp_path / "out.parquet")))

    rows = pq.read_table(tmp_path / "out.parquet").to_pylist()
    assert written == len(rows) == 123
    assert sum(row["clicked"] for row in rows) == 43
    assert {row["part"] for row in rows} == {"train", "validation", "test"}
    assert next(row for row in rows if row["request_id"] == "d") == {
        "part": "train",
        "request_id": "d",
        "user_id": "x",
        "timestamp": visit[-2]["timestamp"],
        "trigger_id": "c",
        "item_id": "d",
        "clicked": True,
        "purchased": False,
        "click_sequence": ["a", "b"],
        "trigger_sequence": [None, "a"],
    }
