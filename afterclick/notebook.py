"""Train and score in one process, without Ray, Kubeflow or a server."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.config.recipe import Recipe
from afterclick.config.root import Config
from afterclick.data.frames import text_column
from afterclick.data.list_cells import as_text
from afterclick.data.prepare import temporary_log
from afterclick.errors import InputError
from afterclick.features.history.timeline import Timeline
from afterclick.features.offline.batch import OfflineFeatures
from afterclick.features.offline.build import build_dataset
from afterclick.features.offline.dataset import Dataset, Layout
from afterclick.features.offline.logins import with_history_ids
from afterclick.features.offline.requests import triggers_of
from afterclick.features.offline.sources import USER_EVENTS
from afterclick.inference import bundle as bundles
from afterclick.inference.bundle import Bundle
from afterclick.storage import Location
from afterclick.training.fit import fit


def prepare(config: Config, folder: str | Path) -> Dataset:
    """Validate the config's log and build its features in a folder, replacing any that were built there."""
    location = Location(str(folder))
    if location.children() and not (Layout(location).sources / USER_EVENTS).exists():
        raise InputError(f"{folder} holds other files. Name a new folder for the features.")
    with temporary_log(config) as (log, _):
        Layout(location).clear()
        return build_dataset(log, config.features.spec(), location)


def load_dataset(folder: str | Path) -> Dataset:
    """The features that `prepare` built in a folder earlier."""
    location = Location(str(folder))
    if not Layout(location).manifest.exists():
        raise InputError(f"{folder} holds no features. `afterclick.prepare` builds them.")
    return Dataset.open(location)


def train(config: Config, dataset: Dataset) -> Bundle:
    """Train the config's model. `bundle.info` has its validation AUC and learning curve."""
    recipe = Recipe.of(dataset.spec, config.model, config.train, config.retrieval, config.objective)
    return fit(
        dataset,
        config.model,
        config.train,
        retrieval=config.retrieval,
        objective=config.objective,
        recipe=recipe.name,
    )


def save_bundle(bundle: Bundle, folder: str | Path) -> None:
    bundles.save_bundle(bundle, Location(str(folder)))


def load_bundle(folder: str | Path) -> Bundle:
    """A saved bundle, such as one that a run left in HOME/storage/bundles."""
    return bundles.load_bundle(Location(str(folder)))


def score(bundle: Bundle, dataset: Dataset, frame: pd.DataFrame) -> pd.Series:
    """Each row's click probability, given what the data set's log knew before the row's `timestamp`.

    Rows need `user_id` and `item_id`, and may have `customer_id`, `trigger_id`, `timestamp`, `scenario` and
    context columns. Without a timestamp, a row is scored just after the log ends.
    """
    spec = bundle.ranker.spec
    if spec.aggregates_key != dataset.spec.aggregates_key:
        raise InputError(
            "The bundle was trained with other `features` settings. Prepare the data set with those."
        )
    if missing := [name for name in ("user_id", "item_id") if name not in frame]:
        raise InputError(f"The frame has no column {missing[0]!r}.")
    if frame["item_id"].isna().any():
        raise InputError("Some rows of the frame have no item_id.")
    if frame.empty:
        return pd.Series([], frame.index, np.float32, "score")

    aggregates = dataset.aggregate_history()
    columns = {name: text_column(frame, name) for name in ("user_id", "customer_id", "trigger_id")}
    typed = {c.name: frame[c.name].map(_array_as_json) for c in spec.typed("context") if c.name in frame}
    frame = frame.assign(**typed)
    columns |= {f"context_{i}": text_column(frame, name) for i, name in enumerate(spec.context)}
    rows = pa.table({**columns, "time": _instants(frame, aggregates.until), "row": np.arange(len(frame))})
    requests = rows.group_by([*columns, "time"]).aggregate([("row", "list")])
    order = pc.list_flatten(requests["row_list"]).to_numpy()

    requests = with_history_ids(requests, dataset.logins())
    users = pc.unique(requests["history_id"])
    timeline = pa.concat_tables(t.filter(pc.is_in(t["user_id"], users)) for t in dataset.user_events())
    triggers = triggers_of(requests, timeline, spec)
    requests = requests.drop_columns("trigger_id").append_column("trigger_id", triggers)
    requests = requests.append_column("size", pc.list_value_length(requests["row_list"]))
    candidates = pa.table({"item_id": text_column(frame, "item_id").take(order)})

    catalogue = dataset.catalogue()
    features = OfflineFeatures(spec, catalogue, aggregates, Timeline.of(timeline), requests, candidates).span(
        0, len(requests)
    )
    scores = bundle.ranker.bind(catalogue).score(features).click
    return pd.Series(scores[np.argsort(order)], frame.index, name="score")


def _array_as_json(cell: object) -> object:
    """pandas would print a long array rounded, and without its middle."""
    return as_text(np.asarray(cell, object).tolist()) if isinstance(cell, list | tuple | np.ndarray) else cell


def _instants(frame: pd.DataFrame, default: int) -> pa.Array:
    if "timestamp" not in frame:
        return pa.repeat(default, len(frame))
    times = frame["timestamp"]
    if times.dtype.kind != "M" or times.dt.tz is None:
        raise InputError("timestamp must hold times with a zone. Try pandas.to_datetime(..., utc=True).")
    return pa.array(times.dt.as_unit("us")).cast(pa.int64()).fill_null(default)
