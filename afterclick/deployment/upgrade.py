"""Deployment state of format 1, which knew a recipe only by a hash of the config."""

import re
from collections.abc import Iterable
from contextlib import suppress
from typing import TYPE_CHECKING

from afterclick.config.recipe import Recipe
from afterclick.deployment.state import FORMAT, State
from afterclick.errors import InputError
from afterclick.features.columns import FORMAT_1_COLUMNS, FORMAT_1_REQUEST_COLUMNS
from afterclick.settings import Settings

if TYPE_CHECKING:
    from afterclick.inference.bundle import BundleInfo

_ARRIVAL = re.compile(r"(v\d+) (?:became champion|joined the queue)")


def upgrade(state: State, actions: Iterable[str]) -> None:
    """`actions` are those of the change log, which alone remembers what was rolled back."""
    served = [
        *(found[1] for action in actions if (found := _ARRIVAL.fullmatch(action))),
        *(version for experiment in state.experiments.values() for version in experiment.arms.values()),
        *(holdout.version for holdout in state.holdouts.values()),
    ]
    state.format, state.tried = FORMAT, list(dict.fromkeys(map(state.recipe, served)))


def recover_recipes(state: State, settings: Settings) -> None:
    """Read each unknown recipe from one of its bundles. Two hashes that meant the same become one recipe."""
    from afterclick.inference.bundle import BundleError, bundle_location, read_info  # late: it imports Arrow

    names = {name: name for name in state.recipes}
    for version in reversed(state.versions.values()):
        if version.recipe not in names and version.has_bundle:
            with suppress(BundleError):
                recipe = _recipe_of(read_info(bundle_location(settings, version.name)))
                same = (name for name, known in state.recipes.items() if known.is_same(recipe))
                names[version.recipe] = name = next(same, version.recipe)
                state.recipes.setdefault(name, recipe)
    for version in state.versions.values():
        version.recipe = names.get(version.recipe, version.recipe)
    state.tried = list(dict.fromkeys(names.get(name, name) for name in state.tried))


def _recipe_of(info: "BundleInfo") -> Recipe:
    """The release did not record the code of a user's own class, so it is taken to be today's."""
    recipe = Recipe(features=info.spec, model=info.model, train=info.train, code={})
    with suppress(InputError):
        if today := recipe.today():
            dense = len(FORMAT_1_COLUMNS) + len(FORMAT_1_REQUEST_COLUMNS)
            code = {part: dense if part == "dense" else 1 for part in today.code}
            return recipe.model_copy(update={"code": code, "source": today.source})
    return recipe
