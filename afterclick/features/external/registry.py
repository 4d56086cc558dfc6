"""Opening a team's Feast repository, and checking that a model can take the features that it names."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from feast import FeatureStore, FeatureView
from feast.types import Bool, Float32, Float64, Int32, Int64, String

from afterclick.errors import InputError
from afterclick.features.spec import Entity, ExternalFeature, UnusableFeatureError

_NUMBERS = (Bool, Int32, Int64, Float32, Float64)
KEY_FIELDS = {String: "string_val", Int32: "int32_val", Int64: "int64_val"}


def describe(repo: str, names: Mapping[Entity, Sequence[str]]) -> tuple[ExternalFeature, ...]:
    """The named features, with their types from the registry."""
    _, views = open_store(repo)
    return tuple(described(name, entity, views, repo) for entity in names for name in names[entity])


def open_store(repo: str) -> tuple[Any, dict[str, Any]]:
    """The store, and its views by name."""
    if not Path(repo, "feature_store.yaml").is_file():
        raise UnusableFeatureError(f"features.feast.repo: {repo} has no feature_store.yaml.")
    with explained(f"Feast cannot open the repository {repo}"):
        store = FeatureStore(repo)
        return store, {view.name: view for view in store.list_all_feature_views()}


def described(name: str, entity: Entity, views: Mapping[str, Any], repo: str) -> ExternalFeature:
    def refusal(reason: str) -> UnusableFeatureError:
        return UnusableFeatureError(f"features.feast.{entity}s: {name} cannot be used, as {reason}.")

    view_name, _, feature = name.partition(":")
    if (view := views.get(view_name)) is None:
        known = f"Its views are {', '.join(sorted(views))}" if views else "Run `feast apply` there"
        raise refusal(f"the registry of {repo} has no view {view_name}. {known}")
    types = {field.name: field.dtype for field in view.features}
    if feature not in types:
        raise refusal(f"{view_name} has only {', '.join(types)}")
    if not isinstance(view, FeatureView):
        raise refusal(f"{view_name} is not a view of stored values. On-demand views are not supported")
    if not view.online:
        raise refusal(f"{view_name} has online=False, so serving could not read it")
    if (
        len(view.entities) != 1
        or len(view.entity_columns) != 1
        or view.entity_columns[0].dtype not in KEY_FIELDS
    ):
        raise refusal(f"{view_name} must have one entity, the {entity}, whose key is a string or an integer")
    if types[feature] not in (*_NUMBERS, String):
        raise refusal(f"it is of type {types[feature]}, and a model takes only numbers, booleans and strings")
    return ExternalFeature(name, entity, is_category=types[feature] == String)


@contextmanager
def explained(what: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # each kind of store fails in its own ways
        # Later lines can quote feature_store.yaml, with its passwords.
        raise InputError(f"{what}. {type(error).__name__}: {error}".splitlines()[0]) from error
