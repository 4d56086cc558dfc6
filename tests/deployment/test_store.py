import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest
from sqlalchemy import update

from afterclick.clock import HOUR, wall_clock
from afterclick.db.database import writing
from afterclick.deployment.state import PASSTHROUGH
from afterclick.deployment.store import open_deployments
from afterclick.deployment.tables import deployment, replicas
from afterclick.deployment.transitions import ABANDONED_AFTER, RECENT_BUNDLES, ROLLBACK_DEPTH, Editor
from afterclick.errors import AfterclickError, InputError
from tests.support.studies import deploy, record, ship


@pytest.fixture
def deployments(database_settings):
    return open_deployments(database_settings)


def routes(deployments):
    return {route.arm: (route.version, route.share) for route in deployments.state().routes}


def test_first_model_is_champion_and_a_retrain_replaces_it(deployments):
    assert ship(deployments, "din").status == "live"
    assert routes(deployments) == {"champion": ("v1", 1)}
    assert ship(deployments, "din").status == "live"
    assert routes(deployments) == {"champion": ("v2", 1)}


def test_new_recipe_starts_an_experiment_and_shipping_promotes_it(deployments):
    ship(deployments, "din")
    ship(deployments, "duin")
    assert routes(deployments) == {"champion": ("v1", 0.8), "control": ("v1", 0.1), "treatment": ("v2", 0.1)}
    deployments.stop_experiment("v2-vs-v1", ship="treatment")
    assert routes(deployments) == {"champion": ("v2", 1)}


def test_a_shop_can_test_the_first_model_against_its_own_ranker(deployments):
    deployments.promote(PASSTHROUGH)
    ship(deployments, "duin")
    assert deployments.state().experiment.arms == {"control": PASSTHROUGH, "treatment": "v1"}


def test_holdout_keeps_its_recipe_through_promotions(deployments):
    ship(deployments, "din")
    deployments.start_holdout("h", 0.05)
    for recipe in ("duin", "dien", "dmt"):
        ship(deployments, recipe, strategy="replace")
    assert routes(deployments) == {"champion": ("v4", 0.95), "holdout": ("v1", 0.05)}


def test_new_recipes_wait_their_turn_and_their_retrains_keep_their_place(deployments):
    ship(deployments, "din")
    ship(deployments, "duin")
    assert [ship(deployments, recipe, share=0.2).status for recipe in ("dien", "dmt", "dien")] == [
        "queued"
    ] * 3
    assert [waiting.version for waiting in deployments.state().queue] == ["v5", "v4"]
    deployments.stop_experiment("v2-vs-v1", ship="treatment")
    assert routes(deployments) == {"champion": ("v2", 0.6), "control": ("v2", 0.2), "treatment": ("v5", 0.2)}


def test_refused_and_undeployed_models_change_nothing(deployments):
    ship(deployments, "din")
    refused = record(deployments, "din", passed=False)
    assert deploy(deployments, refused).status == "skipped"
    assert ship(deployments, "din", strategy="none").status == "skipped"
    assert routes(deployments) == {"champion": ("v1", 1)}
    with pytest.raises(InputError, match="AUC is too low"):
        deployments.promote(refused)
    deployments.promote("v3")
    assert deployments.state().champion == "v3"


def test_a_model_never_replaces_one_that_the_gate_did_not_compare_it_with(deployments):
    ship(deployments, "din")
    slow, quick = record(deployments, "din"), record(deployments, "din")
    deploy(deployments, quick)
    assert deploy(deployments, slow).status == "skipped"
    assert deployments.state().champion == quick


def test_a_retried_deploy_step_changes_nothing(deployments):
    for recipe in ("din", "duin", "dien"):
        status = ship(deployments, recipe).status
        before = deployments.state()
        assert deploy(deployments, list(before.versions)[-1]).status == status
        assert deployments.state() == before


def test_a_running_experiment_freezes_the_champion_and_the_holdouts(deployments):
    ship(deployments, "din")
    ship(deployments, "duin")
    before = deployments.state()
    for change in (
        lambda: deployments.promote("v2"),
        lambda: deployments.start_holdout("h", 0.05),
        lambda: deployments.start_experiment("another", ["v2"], 0.1),
    ):
        with pytest.raises(InputError, match="'v2-vs-v1' is running"):
            change()
    assert deployments.state() == before
    assert ship(deployments, "dien", strategy="replace").status == "skipped"


def test_rollback_ends_the_experiment_and_undoes_a_retrain_in_holdouts_too(deployments):
    ship(deployments, "din")
    deployments.start_holdout("h", 0.05)
    for recipe in ("din", "duin", "dien"):
        ship(deployments, recipe)
    deployments.rollback("Latency doubled.")
    assert routes(deployments) == {"champion": ("v1", 0.95), "holdout": ("v1", 0.05)}
    assert deployments.state().queue == []
    (latest,) = deployments.changes(1)
    assert (latest.action, latest.reason) == ("Rolled back from v2 to v1", "Latency doubled.")
    assert abs(latest.at - wall_clock()) < HOUR
    with pytest.raises(InputError, match="no earlier champion"):
        deployments.rollback()


def test_rollback_leaves_a_holdout_on_its_recipe(deployments):
    ship(deployments, "din")
    ship(deployments, "duin", strategy="replace")
    deployments.start_holdout("h", 0.05)
    deployments.rollback()
    assert routes(deployments) == {"champion": ("v1", 0.95), "holdout": ("v2", 0.05)}


@pytest.mark.parametrize(
    ("name", "treatments", "share", "message"),
    [
        ("e", ["v1"], 0.6, "per arm"),
        ("e", ["v1", "v1"], 0.4, "with 3 arms"),
        ("e", ["v1"], 0, "per arm"),
        ("e", ["v1"], float("nan"), "per arm"),
        ("e", ["v9"], 0.1, "no version 'v9'"),
        ("e", [], 0.1, "at least one treatment"),
        ("", ["v1"], 0.1, "printable"),
        ("a\nb", ["v1"], 0.1, "printable"),
        ("h", ["v1"], 0.1, "has been used"),
    ],
)
def test_a_bad_experiment_is_refused_whole(local_settings, name, treatments, share, message):
    deployments = open_deployments(local_settings)
    ship(deployments, "din")
    deployments.start_holdout("h", 0.05)
    before = deployments.state(), deployments.changes(10)
    with pytest.raises(InputError, match=message):
        deployments.start_experiment(name, treatments, share)
    assert (deployments.state(), deployments.changes(10)) == before


def test_only_bundles_that_nothing_refers_to_are_released(local_settings):
    deployments = open_deployments(local_settings)
    ship(deployments, "held")
    deployments.start_holdout("h", 0.05)
    for number in range(ROLLBACK_DEPTH + 3):  # v2 to v14, of which v4 onwards can be rolled back to
        ship(deployments, f"recipe {number}", strategy="replace")
    ship(deployments, "tested")
    ship(deployments, "queued")
    in_training = deployments.reserve_version()
    for _ in range(RECENT_BUNDLES + 1):
        record(deployments, "din", passed=False)
    deployments.report_replica("slow", 1, ["v3"], {})

    assert deployments.release_bundles() == ["v2", "v18"]
    assert deployments.release_bundles() == []
    deployments.stop_experiment("v15-vs-v14")
    deployments.stop_experiment("v16-vs-v14")
    with pytest.raises(InputError, match="cleaned up"):
        deployments.promote("v2")
    much_later = wall_clock() + ABANDONED_AFTER + HOUR
    assert Editor(deployments.state(), 0).release_bundles(set(), much_later) == ["v3", in_training]


def test_writers_at_once_lose_nothing_and_start_one_experiment(deployments):
    ship(deployments, "din")

    def work(number):
        version = record(deployments, f"recipe {number}")
        with suppress(InputError):
            deployments.start_experiment(f"e{number}", [version], 0.1)
        return version

    with ThreadPoolExecutor(8) as pool:
        versions = set(pool.map(work, range(16)))
    state = deployments.state()
    assert len(versions) == 16
    assert set(state.versions) == {"v1", *versions}
    assert len(state.experiments) == 1


def test_replicas_that_fall_silent_are_not_listed(deployments):
    deployments.report_replica("a", 1, ["v1"], {})
    with writing(deployments.engine) as connection:
        connection.execute(update(replicas).values(seen_at=wall_clock() - HOUR // 2))
    deployments.report_replica("b", 1, ["v1"], {})
    deployments.report_replica("b", 2, ["v1"], {"v2": "truncated"})
    assert [(replica.name, replica.errors) for replica in deployments.replicas()] == [
        ("b", {"v2": "truncated"})
    ]


def test_state_from_a_newer_afterclick_is_refused(deployments):
    ship(deployments, "din")
    with writing(deployments.engine) as connection:
        connection.execute(update(deployment).values(state=json.dumps({"format": 99})))
    with pytest.raises(AfterclickError, match="newer afterclick"):
        deployments.state()
