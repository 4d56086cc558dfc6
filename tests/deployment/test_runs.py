"""Night after night, without training anything: what a run plans, and what it may deploy."""

import pytest

from afterclick.config.deploy import DeployConfig
from afterclick.config.recipe import CODE_VERSIONS, Recipe
from afterclick.deployment.state import PASSTHROUGH
from afterclick.deployment.store import open_deployments
from afterclick.deployment.transitions import ROLLBACK_DEPTH
from afterclick.errors import InputError
from afterclick.features.spec import FeatureSpec
from afterclick.models.config import ModelConfig
from afterclick.training.config import TrainConfig
from tests.support.studies import record


class Shop:
    def __init__(self, settings):
        self.settings, self.deployments, self.runs = settings, open_deployments(settings), 0

    def run(self, model, *, retrain=False, refused=(), unusable=None, **deploy):
        """The status of each model that it trains, by the model's name."""
        own = Recipe.of(FeatureSpec(), ModelConfig(name=model), TrainConfig())
        self.plan = self.deployments.plan(
            own, DeployConfig(**deploy), self.settings, retrain=retrain, unusable=unusable
        )
        self.runs += 1
        names = [self.plan.recipes[each.recipe].model["name"] for each in self.plan.models]
        configs = {
            record(self.deployments, each.recipe, passed=name not in refused, run=str(self.runs)): each.deploy
            for name, each in zip(names, self.plan.models, strict=True)
        }
        self.outcomes = list(self.deployments.deploy(configs).values())
        return {name: outcome.status for name, outcome in zip(names, self.outcomes, strict=True)}

    def retrain(self, model="wdl", **options):
        return self.run(model, retrain=True, **options)

    @property
    def state(self):
        return self.deployments.state()

    @property
    def arms(self):
        return {route.arm: route.version for route in self.state.routes}

    def stop(self, ship=None):
        self.deployments.stop_experiment(self.state.experiment.name, ship=ship)


@pytest.fixture
def shop(local_settings):
    shop = Shop(local_settings)
    shop.run("din")
    return shop


@pytest.fixture
def three_recipes(shop):
    """din is held out, duin is champion, and dien is its treatment."""
    shop.deployments.start_holdout("h", 0.05)
    shop.run("duin", strategy="replace")
    shop.run("dien")
    assert shop.arms == {"champion": "v2", "holdout": "v1", "control": "v2", "treatment": "v3"}
    return shop


class TestRetraining:
    @pytest.mark.parametrize("command", [lambda shop: shop.retrain(), lambda shop: shop.run("duin")])
    def test_every_arm_is_replaced_together_and_the_studies_go_on(self, three_recipes, command):
        shop, period = three_recipes, three_recipes.state.period

        assert command(shop) == {"duin": "live", "din": "live", "dien": "live"}
        assert shop.arms == {"champion": "v4", "holdout": "v5", "control": "v4", "treatment": "v6"}
        assert shop.state.period == period

    @pytest.mark.parametrize("refused", ["din", "duin", "dien"])
    def test_if_the_gate_refuses_one_arm_none_is_replaced(self, three_recipes, refused):
        before = three_recipes.arms

        assert set(three_recipes.retrain(refused=[refused]).values()) == {"skipped"}
        assert three_recipes.arms == before
        assert sum("replaced together" in outcome.reason for outcome in three_recipes.outcomes) == 2

    def test_a_queued_recipe_is_kept_fresh_with_its_own_share_and_holds_nobody_up(self, three_recipes):
        shop = three_recipes
        shop.run("dmt", share=0.3)

        assert shop.retrain()["dmt"] == "queued"
        assert shop.retrain(refused=["dmt"])["duin"] == "live"
        assert [(entry.version, entry.config.share) for entry in shop.state.queue] == [("v8", 0.3)]

    def test_two_versions_of_one_recipe_stay_two(self, shop):
        shop.run("din", strategy="none")
        shop.deployments.start_experiment("old-or-new", ["v2"], 0.5)

        assert shop.retrain() == {}
        assert "compares versions of one recipe" in shop.plan.notes[0]
        assert shop.run("din") == {"din": "skipped"}
        assert shop.state.experiment.arms == {"control": "v1", "treatment": "v2"}

    def test_an_a_a_test_stays_one(self, shop):
        shop.deployments.start_experiment("same", ["v1"], 0.5)

        shop.retrain()

        assert shop.state.experiment.arms == {"control": "v2", "treatment": "v2"}

    def test_with_no_model_yet_it_trains_the_configs_recipe_once(self, local_settings):
        shop = Shop(local_settings)
        shop.deployments.promote(PASSTHROUGH)

        assert shop.retrain("din") == shop.retrain("din") == {"din": "live"}
        assert shop.state.experiment.arms == {"control": PASSTHROUGH, "treatment": "v2"}
        shop.stop()
        assert shop.retrain("din") == {}

    def test_a_study_that_began_meanwhile_is_not_left_with_one_stale_arm(self, shop):
        retrained = record(shop.deployments, shop.state.recipe("v1"))
        shop.run("duin")

        (outcome,) = shop.deployments.deploy({retrained: DeployConfig()}).values()

        assert (outcome.status, shop.state.champion) == ("skipped", "v1")

    def test_strategy_none_trains_them_all_and_changes_nothing(self, three_recipes):
        before = three_recipes.arms

        assert list(three_recipes.retrain(strategy="none").values()) == ["skipped"] * 3
        assert three_recipes.arms == before


class TestAPersonsDecisionStands:
    @pytest.mark.parametrize("strategy", ["experiment", "replace"])
    @pytest.mark.parametrize(
        ("decide", "beaten"),
        [
            (lambda shop: shop.stop(), "duin"),
            (lambda shop: shop.deployments.rollback(), "duin"),
            (lambda shop: shop.stop("treatment"), "din"),
            (lambda shop: (shop.stop("treatment"), shop.deployments.rollback()), "duin"),
            (lambda shop: (shop.run("dmt"), shop.deployments.rollback()), "dmt"),
        ],
    )
    def test_a_nightly_run_does_not_bring_a_beaten_recipe_back(self, shop, decide, beaten, strategy):
        shop.run("duin")
        decide(shop)
        before = shop.arms

        assert shop.run(beaten, strategy=strategy) == {beaten: "skipped"}
        assert "afterclick promote" in shop.outcomes[0].reason
        assert shop.arms == before
        assert beaten not in shop.retrain(beaten)

    def test_a_deploy_step_that_is_repeated_does_not_undo_a_rollback(self, shop):
        shop.retrain()
        shop.deployments.rollback()

        (outcome,) = shop.deployments.deploy({"v2": DeployConfig()}).values()

        assert (outcome.status, shop.state.champion) == ("skipped", "v1")

    def test_a_retrain_leaves_a_shop_on_its_own_ranker_once_it_has_gone_back_to_that(self, shop):
        shop.deployments.promote(PASSTHROUGH)

        assert shop.retrain("duin", strategy="replace") == {}

    def test_a_holdout_can_go_back_to_the_version_that_it_began_on(self, shop):
        shop.run("duin", strategy="none")
        shop.deployments.start_holdout("h", 0.05, version="v2")
        for _ in range(6):
            shop.retrain()
            shop.deployments.release_bundles()

        for _ in range(6):
            shop.deployments.rollback()

        assert shop.arms == {"champion": "v1", "holdout": "v2"}

    def test_asking_brings_it_back_for_good(self, shop):
        shop.run("duin")
        shop.stop()
        shop.run("duin")

        shop.deployments.start_experiment("again", ["v3"], 0.1)

        assert shop.run("duin") == {"duin": "live", "din": "live"}

    def test_nor_does_an_upgrade_bring_it_back(self, shop, monkeypatch):
        shop.deployments.start_holdout("h", 0.05)
        shop.run("duin")
        shop.stop()
        shop.run("dmt", strategy="replace")
        monkeypatch.setitem(CODE_VERSIONS, "duin", 2)
        monkeypatch.setitem(CODE_VERSIONS, "din", 2)

        assert (shop.run("duin"), shop.run("din")) == ({"duin": "skipped"}, {"din": "skipped"})

    def test_a_recipe_that_the_gate_refused_may_try_again(self, shop):
        shop.run("duin", refused=["duin"])

        assert shop.run("duin") == {"duin": "live"}

    def test_rolling_a_retrain_back_takes_the_holdout_back_too(self, three_recipes):
        shop = three_recipes
        shop.stop()
        shop.retrain(), shop.retrain()

        shop.deployments.rollback()
        assert shop.arms == {"champion": "v4", "holdout": "v5"}
        shop.deployments.rollback()
        assert shop.arms == {"champion": "v2", "holdout": "v1"}

    def test_retrains_do_not_put_the_earlier_recipe_out_of_reach(self, shop):
        shop.run("duin", strategy="replace")
        for _ in range(3 * ROLLBACK_DEPTH):
            shop.retrain()
            shop.deployments.release_bundles()

        for _ in range(ROLLBACK_DEPTH):
            shop.deployments.rollback()

        assert shop.state.champion == "v1" and shop.state.versions["v1"].has_bundle


class TestAFeastViewThatIsGone:
    def test_a_holdout_keeps_its_bundle_until_the_view_is_back(self, three_recipes):
        shop = three_recipes
        assert shop.retrain(unusable={"v1": "No view."}) == {"duin": "live", "dien": "live"}
        assert shop.arms["holdout"] == "v1" and shop.state.holdouts["h"].frozen
        assert "v1 cannot be trained again. No view." in shop.plan.notes[-1]

        assert shop.retrain()["din"] == "live" and not shop.state.holdouts["h"].frozen

    def test_the_arms_of_an_experiment_stay_the_same_age(self, three_recipes):
        assert three_recipes.retrain(unusable={"v3": "No view."}) == {}
        assert "v3 cannot be trained again" in three_recipes.plan.notes[-1]

    def test_a_champion_stops_a_retrain_but_can_be_replaced(self, shop):
        with pytest.raises(InputError, match=r"v1 cannot be trained again\. No view\. Restore"):
            shop.retrain(unusable={"v1": "No view."})
        assert shop.run("duin", unusable={"v1": "No view."}) == {"duin": "live"}


class TestAnUpgradeThatChangesCode:
    @pytest.fixture(autouse=True)
    def upgraded(self, shop, monkeypatch):
        shop.deployments.start_holdout("h", 0.05)
        self.upgrade = lambda: monkeypatch.setitem(CODE_VERSIONS, "din", 2)

    @pytest.mark.parametrize(
        "command", [lambda shop: shop.retrain(strategy="replace"), lambda s: s.run("din", strategy="replace")]
    )
    def test_the_successor_is_tested_against_the_old_bundle(self, shop, command):
        self.upgrade()

        assert command(shop) == {"din": "live"}
        assert shop.arms == {"champion": "v1", "holdout": "v1", "control": "v1", "treatment": "v2"}
        assert "the recipe of v1 with newer code" in shop.outcomes[0].reason
        assert shop.retrain() == {}

    def test_once_it_ships_it_is_retrained_and_the_holdout_keeps_its_bundle(self, shop):
        self.upgrade()
        shop.retrain()
        shop.stop("treatment")

        assert shop.retrain() == {"din": "live"}
        assert shop.arms == {"champion": "v3", "holdout": "v1"}
        assert "keeps the bundle v1" in shop.state.holdouts["h"].frozen

    def test_a_successor_that_left_the_queue_untested_gets_its_turn(self, shop):
        shop.run("duin")
        self.upgrade()
        shop.retrain()
        shop.deployments.rollback()

        assert shop.retrain() == {"din": "live"}

    def test_a_successor_that_was_stopped_stays_stopped(self, shop):
        self.upgrade()
        shop.retrain()
        shop.stop()

        assert shop.retrain() == {}
        assert "The code that trained v1 has changed" in shop.plan.notes[0]

    @pytest.mark.parametrize(("ship", "next_treatment"), [(None, "v4"), ("treatment", None)])
    def test_it_waits_for_a_running_experiment_and_leaves_if_its_recipe_loses(
        self, shop, ship, next_treatment
    ):
        shop.run("duin")
        self.upgrade()

        assert shop.retrain() == shop.retrain() == {"din": "queued"}
        shop.stop(ship)

        assert shop.arms.get("treatment") == next_treatment
