import pandas as pd
import pyarrow as pa
import pytest

from afterclick.errors import InputError
from afterclick.simulation.log import read_shop, simulate_events, write_log
from afterclick.simulation.shop import Shop


def log_of(shop: Shop, requests: int) -> pd.DataFrame:
    return pa.concat_tables(simulate_events(shop, requests)).to_pandas()


@pytest.fixture(scope="module")
def log() -> pd.DataFrame:
    return log_of(Shop(), 10_000)


def responses(log: pd.DataFrame, earlier: str, later: str) -> pd.DataFrame:
    """Each event of the later kind that names a request, beside the earlier event that it answers."""
    named = log.dropna(subset="request_id")
    return named[named.event == later].merge(
        named[named.event == earlier],
        "left",
        on=["request_id", "user_id", "item_id"],
        suffixes=("", "_before"),
    )


@pytest.mark.parametrize("requests", [1, 2, 7, 1001])
def test_it_makes_exactly_the_requests_asked_for(requests):
    assert log_of(Shop(), requests).request_id.nunique() == requests


def test_the_seed_decides_the_log():
    assert log_of(Shop(seed=1), 200).equals(log_of(Shop(seed=1), 200))
    assert not log_of(Shop(seed=1), 200).equals(log_of(Shop(seed=2), 200))


def test_clicks_follow_the_true_probabilities(log):
    impressions, clicks = log[log.event == "impression"], responses(log, "impression", "click")
    bands = [0, 0.05, 0.1, 0.2, 1]
    expected = impressions.true_probability.groupby(
        pd.cut(impressions.true_probability, bands), observed=True
    )
    observed = pd.cut(clicks.true_probability_before, bands).value_counts(sort=False)
    assert (abs(observed - expected.sum()) < 4 * expected.sum() ** 0.5).all()


@pytest.mark.parametrize(
    ("earlier", "later"), [("impression", "click"), ("click", "cart"), ("cart", "purchase")]
)
def test_each_step_of_the_funnel_follows_the_one_before(log, earlier, later):
    pairs = responses(log, earlier, later)
    assert len(pairs) > 100
    assert (pairs.timestamp > pairs.timestamp_before).all()


def test_every_trigger_was_clicked_by_that_user_beforehand(log):
    first_clicks = (
        log[log.event == "click"].groupby(["user_id", "item_id"]).timestamp.min().rename("clicked_at")
    )
    triggered = log[log.event == "impression"].dropna(subset="trigger_id")
    joined = triggered.join(first_clicks, on=["user_id", "trigger_id"])
    assert (joined.clicked_at < joined.timestamp).all()


def test_orders_have_values_and_ad_clicks_have_charges(log):
    assert set(log[log.value > 0].event) == {"purchase"}
    assert set(log[log.revenue > 0].event) == {"click"}


def test_the_shop_is_read_back_from_its_folder(tmp_path):
    shop = Shop(users=10, items=20, categories=2, seed=5)
    write_log(shop, tmp_path, requests=10)
    assert read_shop(tmp_path) == shop


def test_a_real_log_is_never_overwritten(tmp_path):
    (tmp_path / "events.parquet").write_text("precious")
    with pytest.raises(InputError, match="not simulated"):
        write_log(Shop(), tmp_path)
    assert (tmp_path / "events.parquet").read_text() == "precious"
