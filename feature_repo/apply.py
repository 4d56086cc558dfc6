"""Applying the views to a registry, in a folder that Feast's SDK and command line can open."""

import tempfile
from collections.abc import Callable
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import yaml
from feast import FeatureStore, RepoConfig

from afterclick.errors import InputError
from afterclick.feature_repo import views
from afterclick.feature_repo.store import REGISTRY, repo_config
from afterclick.features.offline.dataset import Dataset, Layout
from afterclick.features.offline.sources import USER, USER_CLICKS, USER_EVENTS
from afterclick.features.spec import FeatureSpec
from afterclick.settings import Settings
from afterclick.storage import Location

PASSWORD_VARIABLE = "AFTERCLICK_REDIS_PASSWORD"  # Feast puts its value into feature_store.yaml

# `feast apply` imports every Python file in a repository, and drops each view that none of them defines.
_GUARD = "applied_by_afterclick.py"
_GUARD_TEXT = (
    'raise SystemExit("afterclick applies this repository. `feast apply` would delete its online rows.")\n'
)


def repository_location(settings: Settings) -> Location:
    return Location(settings.storage_url) / "feast"


def apply_definitions(settings: Settings, spec: FeatureSpec, sources: Location, out: Location) -> None:
    """The views read their past from `sources`, and their present from the settings' online store."""
    if sources.is_local:
        sources = Location(sources.resolve()[1])
    # Each file then replaces the old one whole, so a reader never sees half of a registry.
    with tempfile.TemporaryDirectory() as folder:
        store = FeatureStore(folder, config=RepoConfig(**repo_config(settings)))
        store.apply([*views.entities(), *views.stored_views(sources)])
        # `store.apply` would try these on a row of made-up bytes, to infer the types that they declare.
        for view in views.history_views(spec, sources):
            store.registry.apply_feature_view(view, store.project)
        (out / REGISTRY).write_bytes(Path(folder, REGISTRY).read_bytes())
    (out / _GUARD).write_bytes(_GUARD_TEXT.encode())
    config = repo_config(settings, password=f"${{{PASSWORD_VARIABLE}}}")
    (out / "feature_store.yaml").write_bytes(yaml.safe_dump(config, sort_keys=False).encode())


def export_repository(
    settings: Settings, dataset: Dataset, folder: Path, is_forgotten: Callable[[str], bool]
) -> None:
    """A repository on this machine, with its own copy of the data set's sources, less forgotten users."""
    out, sources = Location(str(folder)), Layout(dataset.location).sources
    if folder.is_file() or (out.children() and not (out / _GUARD).exists()):
        raise InputError(f"{folder} holds other files. Name a new folder.")
    if not (sources / USER_CLICKS).exists():
        raise InputError("An earlier release built these features. The next run makes them readable.")
    (out / _GUARD).write_bytes(_GUARD_TEXT.encode())  # so that an interrupted export can be repeated
    (out / "sources").delete()
    for view in sources.children():
        for file in view.children():
            copy = out / "sources" / view.name / file.name
            if view.name in (USER_EVENTS, USER_CLICKS):
                copy.write_parquet(_without(file.read_parquet(), is_forgotten))
            else:
                with copy.writing() as stream:
                    stream.write(file.read_buffer())
    apply_definitions(settings, dataset.spec, out / "sources", out)


def _without(rows: pa.Table, is_forgotten: Callable[[str], bool]) -> pa.Table:
    forgotten = filter(is_forgotten, rows[USER].unique().drop_null().to_pylist())
    return rows.filter(pc.invert(pc.is_in(rows[USER], pa.array(forgotten, pa.string()))))
