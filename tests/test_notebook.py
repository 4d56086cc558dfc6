import pandas as pd
import pytest

import afterclick
from afterclick.store.bundle import bundle_location


@pytest.fixture(scope="module")
def bundle(trained_shop):
    return afterclick.load_bundle(bundle_location(trained_shop.settings, trained_shop.version).url)


def test_scoring_logged_impressions_gives_the_runs_predictions(trained_shop, bundle):
    events = pd.read_parquet(trained_shop.config_path.with_name("events.parquet"))
    frame = events[events.event == "impression"].merge(pd.read_parquet(trained_shop.predictions))
    frame = frame.sample(frac=1, random_state=0)
    scores = afterclick.score(bundle, trained_shop.dataset, frame)
    assert scores.index.equals(frame.index) and frame.score.std() > 0.001
    assert scores.tolist() == pytest.approx(frame.score.tolist(), abs=1e-5)


def test_strangers_get_scores_and_whole_floats_are_ids(trained_shop, bundle):
    as_floats = pd.DataFrame({"user_id": [7.0, None], "item_id": ["i1", "new"]})
    as_text = as_floats.assign(user_id=["7", None])
    scores = afterclick.score(bundle, trained_shop.dataset, as_floats)
    assert scores.between(0, 1, "neither").all()
    assert scores.equals(afterclick.score(bundle, trained_shop.dataset, as_text))
    assert afterclick.score(bundle, trained_shop.dataset, as_text[:0]).empty


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"user_id": ["u1"]}, "no column 'item_id'"),
        ({"user_id": ["u1"], "item_id": [None]}, "no item_id"),
        ({"user_id": ["u1"], "item_id": ["i1"], "timestamp": [pd.Timestamp("2025-03-04")]}, "with a zone"),
    ],
)
def test_a_frame_that_cannot_be_scored_says_why(trained_shop, bundle, columns, message):
    with pytest.raises(afterclick.InputError, match=message):
        afterclick.score(bundle, trained_shop.dataset, pd.DataFrame(columns))


def test_prepare_leaves_a_folder_of_other_files_alone(trained_shop, tmp_path):
    (tmp_path / "items.parquet").write_text("mine")
    with pytest.raises(afterclick.InputError, match="holds other files"):
        afterclick.prepare(trained_shop.config, tmp_path)
    assert (tmp_path / "items.parquet").read_text() == "mine"


def test_every_exported_name_exists():
    assert [getattr(afterclick, name).__name__ for name in afterclick.__all__] == afterclick.__all__
