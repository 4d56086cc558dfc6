"""The repository as Feast's own command line and SDK see it."""

import subprocess
import sys
from pathlib import Path

import pandas as pd
from feast import FeatureStore

from afterclick.clock import to_datetime
from afterclick.features.history.online_store import OnlineHistories
from afterclick.features.history.row import History
from afterclick.features.keys import key_of
from afterclick.settings import Settings
from tests.support.logs import SPEC, build, random_events, requests_of

REPOSITORY = Path(__file__).parents[2] / "feature_repo"


def test_feast_gives_the_counts_and_histories_that_afterclick_uses(tmp_path, monkeypatch):
    dataset = build(tmp_path, random_events(8))
    histories = next(dataset.histories())
    OnlineHistories(Settings.from_environment(tmp_path)).write(histories)
    monkeypatch.setenv("AFTERCLICK_HOME", str(tmp_path))
    monkeypatch.setenv("AFTERCLICK_FEATURE_SOURCES", (dataset.location / "sources").url)
    subprocess.run([Path(sys.executable).with_name("feast"), "apply"], cwd=REPOSITORY, check=True)
    store, catalogue = FeatureStore(str(REPOSITORY)), dataset.catalogue()

    ours = pd.DataFrame(
        {
            "source_key": key_of(catalogue.ids(request.features.trigger)[0]),
            "target_key": key_of(item_id),
            "event_timestamp": to_datetime(SPEC.counts_as_of(request.features.time[0])),
            "ours": links,
        }
        for request in requests_of(dataset).values()
        for item_id, links in zip(request.item_ids, request.features.column("links"), strict=True)
    ).drop_duplicates()
    joined = store.get_historical_features(ours, ["transition:links"]).to_df()
    assert len(joined) == len(ours) and joined["ours"].max() > 3
    assert joined["links"].fillna(0).tolist() == joined["ours"].tolist()

    online = store.get_online_features(store.get_feature_service("serving"), [{"user_id": "u1"}]).to_dict()
    assert [History.from_bytes(row) for row in online["row"]] == [histories["u1"]]
