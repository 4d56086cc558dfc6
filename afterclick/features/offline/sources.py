"""A data set's Feast sources: written as Parquet, and read back through Feast's offline store."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from afterclick.data.schema import INSTANT
from afterclick.feature_repo import layout, views
from afterclick.feature_repo.store import read_history
from afterclick.features.aggregates.views import TIME, AggregateView
from afterclick.storage import Location


def write_user_events(sources: Location, partition: str, timeline: pa.Table) -> None:
    dated = timeline.append_column(TIME, timeline["known_at"].cast(INSTANT)).drop_columns("known_at")
    (sources / layout.USER_EVENTS / f"{partition}.parquet").write_parquet(dated)


def read_user_events(sources: Location, partition: str) -> pa.Table:
    with _alone(sources, layout.USER_EVENTS, partition) as folder:
        table = read_history(views.user_events(folder))
    known_at = table[TIME].cast(INSTANT).cast(pa.int64())
    return table.append_column("known_at", known_at).drop_columns(TIME)


def write_aggregate_view(sources: Location, view: AggregateView, totals: pa.Table) -> None:
    (sources / view.name / "totals.parquet").write_parquet(totals)


def read_aggregate_view(sources: Location, view: AggregateView) -> pa.Table:
    with _alone(sources, view.name, "totals") as folder:
        return read_history(views.aggregate_view(view, folder))


@contextmanager
def _alone(sources: Location, view: str, file: str) -> Iterator[Path]:
    """A local folder with just one file of a source. For S3, DuckDB would download an extension."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, view, "source.parquet")
        copy.parent.mkdir()
        copy.write_bytes((sources / view / f"{file}.parquet").read_buffer())
        yield Path(folder)
