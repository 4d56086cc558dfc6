"""An objective of GMV, from the config through a run to the served order."""

import numpy as np
import pyarrow.parquet as pq
import pytest

from afterclick.config.load import load_config
from afterclick.deployment.store import open_deployments
from afterclick.evaluation.results import Evaluation
from tests.support.server import in_process, rank
from tests.support.trained import QUICK, run_steps


def test_gmv_challenges_clicks_and_changes_the_order_but_not_the_score(trained_shop, trained_home):
    run = run_steps(load_config(trained_shop.config_path, [*QUICK, "objective=gmv"]), trained_home)
    (challenger,), deployments = run.challengers, open_deployments(trained_home)

    state = deployments.state()
    assert (state.experiment.metric, state.label(challenger.version)) == ("gmv", "duin+dpsa for gmv")
    evaluation = Evaluation.model_validate(challenger.read("evaluate")["evaluation"])
    sales = evaluation.sales
    assert evaluation.champion.difference.value == 0
    assert sales.over_champion == sales.over_clicks
    assert 0 < sales.lists.cases < evaluation.lists.cases
    assert set(sales.lists.baselines) == {"bestsellers", "co_counts", "champion"}
    report = challenger.report.read_bytes().decode()
    assert f"{sales.auc.value:.4f}" in report and 'id="objective-lists"' in report

    with in_process(trained_home) as client:
        replies = [rank(client, user_id=f"stranger-{n}", trigger_id="i40") for n in range(60)]
    by_model = {reply["model"]: reply["items"] for reply in replies}
    for_clicks, for_gmv = by_model[trained_shop.version], by_model[challenger.version]
    scores = [{item["item_id"]: item["score"] for item in items} for items in (for_clicks, for_gmv)]
    assert scores[0] == pytest.approx(scores[1])
    assert list(scores[0]) != list(scores[1])
    assert "purchase_score" not in for_clicks[0]
    catalogue = pq.read_table(trained_shop.config_path.parent / "items.parquet").to_pylist()
    prices = {row["item_id"]: row["price"] for row in catalogue}
    expected = [item["purchase_score"] * prices[item["item_id"]] for item in for_gmv]
    assert np.corrcoef(np.argsort(expected)[::-1], range(len(expected)))[0, 1] > 0.95
