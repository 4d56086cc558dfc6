"""What a run trains, and what it may then change without a person.

A retrain replaces every live model or none, so that a study compares recipes and not their ages. A recipe
that is new gets one chance; once it has left, only a person brings it back.
"""

from collections.abc import Mapping

from pydantic import BaseModel

from afterclick.clock import DAY
from afterclick.config.deploy import DeployConfig
from afterclick.config.recipe import Recipe
from afterclick.deployment.state import PASSTHROUGH, Outcome, State, Waiting
from afterclick.deployment.transitions import Editor
from afterclick.errors import InputError


class Planned(BaseModel):
    """A model that a run is to train."""

    recipe: str
    deploy: DeployConfig


class Plan(BaseModel):
    models: list[Planned]
    recipes: dict[str, Recipe]
    notes: list[str]  # on live models that it leaves as they are


def plan(
    editor: Editor, own: Recipe, config: DeployConfig, *, retrain: bool, unusable: Mapping[str, str]
) -> Plan:
    """`own` is the config's recipe. If it is live, a run is a retrain too, and trains it first.

    `unusable` says, by version, why a team's Feast repository no longer gives that model its features.
    """
    state = editor.state
    successors = _review_code(editor, {state.recipe(version) for version in unusable})
    champion = state.recipe(state.champion or PASSTHROUGH)
    models: dict[str, DeployConfig] = {}
    notes: list[str] = []
    if not retrain or set(state.tried) <= {PASSTHROUGH}:
        name = _name_of(state, own)
        models[name] = _as_experiment(config) if state.is_upgrade(name, champion) else config
    if retrain or (config.strategy != "none" and any(name in state.live_recipes for name in models)):
        if retrain and state.champion and state.champion in unusable:
            raise InputError(_cannot_train(state.champion, unusable[state.champion]))
        obstacle = _why_nothing_is_replaced(state)
        notes = [obstacle] if obstacle else [h.frozen for h in state.running_holdouts if h.frozen]
        notes += [_cannot_train(version, reason) for version, reason in unusable.items()]
        models |= dict.fromkeys([] if obstacle else _replaced_together(state), config)
        models |= _awaiting_a_test(state, successors, config)
    return Plan(
        models=[Planned(recipe=name, deploy=deploy) for name, deploy in models.items()],
        recipes={name: state.recipes[name] for name in models},
        notes=notes,
    )


def deploy(editor: Editor, configs: Mapping[str, DeployConfig]) -> dict[str, Outcome]:
    """Put the recorded versions of one run to work, as their recipes and strategies decide."""
    state = editor.state
    outcomes = {name: outcome for name in configs if (outcome := _settled(state, name, configs[name]))}
    retrains = [name for name in configs if name not in outcomes and state.recipe(name) in state.live_recipes]
    if retrains and (obstacle := _obstacle(state, retrains, list(configs))):
        outcomes |= dict.fromkeys(retrains, Outcome(status="skipped", reason=obstacle))
    else:
        outcomes |= {name: _replace(editor, name) for name in retrains}
    return {name: outcomes.get(name) or _introduce(editor, name, config) for name, config in configs.items()}


def _cannot_train(version: str, reason: str) -> str:
    return (
        f"{version} cannot be trained again. {reason} "
        "Restore its Feast features, or replace it with a model that does without them."
    )


def _as_experiment(config: DeployConfig) -> DeployConfig:
    """A successor is always tested, whatever the config says to do with a new recipe."""
    return config if config.strategy == "none" else config.model_copy(update={"strategy": "experiment"})


def _awaiting_a_test(
    state: State, successors: Mapping[str, str | None], config: DeployConfig
) -> dict[str, DeployConfig]:
    """The champion's successor, and each queued recipe with the experiment that it was queued for."""
    wanted = {successors.get(state.recipe(state.champion or PASSTHROUGH)): _as_experiment(config)}
    for waiting in state.queue:
        recipe = state.recipe(waiting.version)
        wanted[successors.get(recipe, recipe)] = config if config.strategy == "none" else waiting.config
    return {
        recipe: deploy
        for recipe, deploy in wanted.items()
        if recipe and recipe not in state.live_recipes and not state.is_retired(recipe)
    }


def _name_of(state: State, recipe: Recipe) -> str:
    name = next((name for name, known in state.recipes.items() if known.is_same(recipe)), recipe.name)
    state.recipes.setdefault(name, recipe)
    return name


def _review_code(editor: Editor, unusable: set[str]) -> dict[str, str | None]:
    """Note which recipes that can still serve are not what today's code trains. Returns their successors."""
    state, successors = editor.state, dict[str, str | None]()
    in_use = {state.recipe(version) for version in state.versions_in_use}
    for name in dict.fromkeys(version.recipe for version in state.versions.values() if version.has_bundle):
        try:
            today = state.recipes[name].today() if name in state.recipes else None
        except InputError:
            if name in in_use:
                raise
            today = None
        if name in unusable:
            successors[name] = None
        elif today is None or not today.is_same(state.recipes[name]):
            successors[name] = _name_of(state, today) if today else None
        else:
            state.recipes[name] = today  # with any newer setting, so that it outlives a change of its default
    editor.mark_outdated(list(successors))
    return successors


def _replaced_together(state: State) -> list[str]:
    return [recipe for recipe in state.live_recipes if recipe not in (PASSTHROUGH, *state.outdated)]


def _why_nothing_is_replaced(state: State) -> str | None:
    """What stands in the way of a retrain before anything is trained."""
    experiment = state.experiment
    arms = set(experiment.arms.values()) if experiment else {state.champion or PASSTHROUGH}
    if outdated := sorted(version for version in arms if state.recipe(version) in state.outdated):
        wait = (
            f"experiment {experiment.name!r} ends"
            if experiment
            else "its successor ships; if that was stopped, `afterclick experiment start` brings it back"
        )
        feast = " or a Feast feature that it reads" if any(map(state.reads_feast, outdated)) else ""
        return (
            f"The code that trained {' and '.join(outdated)}{feast} has changed, "
            f"so it cannot be trained again. Every live model keeps its bundle until {wait}."
        )
    if experiment and len({state.recipe(version) for version in arms}) < len(arms):
        return (
            f"Experiment {experiment.name!r} compares versions of one recipe, which a retrain would make "
            "the same. Every live model keeps its bundle until it ends."
        )
    return None


def _settled(state: State, name: str, config: DeployConfig) -> Outcome | None:
    """The outcome of a version that changes nothing, whatever the run's other versions do."""
    if not state.versions[name].passed:
        return Outcome(status="skipped", reason=f"The gate refused {name}.")
    if name in state.live_versions:
        return Outcome(status="live", reason=f"{name} is already live.")
    if state.versions[name].reached and name not in state.versions_in_use:  # a step that is being repeated
        return Outcome(status="skipped", reason=f"{name} was deployed before, and has since been replaced.")
    if config.strategy == "none":
        return Outcome(status="skipped", reason=f"deploy.strategy is none, so {name} serves nobody yet.")
    if state.is_retired(state.recipe(name)):
        reason = (
            f"The recipe of {name} was stopped, rolled back or replaced, and returns only if you ask: with "
            f"`afterclick promote {name}`, or `afterclick experiment start NAME --treatment {name}`. "
            "`afterclick retrain` keeps the live models fresh."
        )
        return Outcome(status="skipped", reason=reason)
    return None


def _obstacle(state: State, retrains: list[str], of_run: list[str]) -> str | None:
    """Why these retrains cannot replace all the live models at once."""
    if reason := _why_nothing_is_replaced(state):
        return reason
    for recipe in _replaced_together(state):
        trained = next((name for name in of_run if state.recipe(name) == recipe), None)
        if trained is None or (state.versions[trained].passed and _is_overtaken(state, trained)):
            return _overtaken(state.incumbent(recipe), trained or retrains[0]).reason
        if not state.versions[trained].passed:
            return (
                f"The gate refused {trained}, the retrain of {state.incumbent(recipe)}. The arms of a study "
                "are replaced together, so every live model keeps its bundle."
            )
    return None


def _is_overtaken(state: State, name: str) -> bool:
    return state.incumbent(state.recipe(name)) != state.versions[name].compared_with


def _overtaken(incumbent: str | None, name: str) -> Outcome:
    reason = f"{incumbent} went live after the gate had judged {name}. Run again to compare the two."
    return Outcome(status="skipped", reason=reason)


def _replace(editor: Editor, name: str) -> Outcome:
    reason = f"{name} is a retrain of {editor.state.versions[name].compared_with}, and replaces it."
    editor.replace_recipe(name, reason)
    return Outcome(status="live", reason=reason)


def _introduce(editor: Editor, name: str, config: DeployConfig) -> Outcome:
    """Deploy a version whose recipe is not live."""
    state, recipe = editor.state, editor.state.recipe(name)
    champion = state.champion
    if champion is not None and config.strategy == "experiment":
        outcome = editor.try_or_queue(Waiting(version=name, config=config))
        outcome.reason += _age_gap(state, name, champion) if outcome.status == "live" else ""
        return outcome
    if state.experiment:
        reason = (
            f"The champion cannot change while experiment {state.experiment.name!r} runs. "
            f"Stop it, then run `afterclick promote {name}`."
        )
        return Outcome(status="skipped", reason=reason)
    if _is_overtaken(state, name):
        return _overtaken(state.incumbent(recipe), name)
    reason = (
        f"{name} replaces {champion} as champion, as deploy.strategy is replace."
        if champion
        else f"{name} is the first model to pass the gate, and is now champion."
    )
    editor.promote(name, reason)
    return Outcome(status="live", reason=reason)


def _age_gap(state: State, treatment: str, control: str) -> str:
    if control == PASSTHROUGH or state.recipe(control) in state.outdated:
        return ""
    days = (state.versions[treatment].trained_until - state.versions[control].trained_until) // DAY
    return (
        f" {control} is {days} days older: `afterclick retrain` gives both the same data." if days > 1 else ""
    )
