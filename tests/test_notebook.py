import pandas as pd
import pytest

import afterclick
from afterclick.data.frames import text_column
from afterclick.inference.bundle import bundle_location


@pytest.fixture(scope="module")
def bundle(trained_shop):
    return afterclick.load_bundle(
        (bundle_location(trained_shop.settings, trained_shop.version) / "judged").url
    )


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


def test_the_frames_column_types_do_not_change_its_scores(trained_shop, bundle):
    noon = pd.Timestamp("2025-03-04 12:00", tz="UTC")
    frame = pd.DataFrame({"user_id": "u1", "trigger_id": "i5", "item_id": ["i6", "7"], "timestamp": noon})
    expected = afterclick.score(bundle, trained_shop.dataset, frame)
    for other in (
        frame.convert_dtypes(dtype_backend="pyarrow"),
        frame.astype({"user_id": "category", "item_id": "category"}),
        frame.assign(item_id=["i6", 7]),
    ):
        assert afterclick.score(bundle, trained_shop.dataset, other).equals(expected)


def test_numbers_among_text_are_spelt_as_in_a_log():
    frame = pd.DataFrame({"item_id": ["85123A", 71053, 17850.0, "007", None]})
    assert text_column(frame, "item_id").to_pylist() == ["85123A", "71053", "17850", "007", None]


def test_a_folder_without_features_says_so(tmp_path):
    with pytest.raises(afterclick.InputError, match="holds no features"):
        afterclick.load_dataset(tmp_path)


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
