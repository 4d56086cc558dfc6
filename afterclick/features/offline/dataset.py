"""A stored data set: features in shards, and what serving needs to carry on from its last event."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.data.log import LogSummary
from afterclick.data.schema import ALL_SPLITS, ASSEMBLED_EVENTS, SAMPLED_REQUEST, SET_ASIDE
from afterclick.errors import AfterclickError
from afterclick.features.aggregates.ledger import CountedEvents
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.catalogue import Catalogue
from afterclick.features.history.row import History
from afterclick.features.item_files import ITEM_FILES, OWN_FILE, open_catalogue
from afterclick.features.native.compiled import Array
from afterclick.features.offline.logins import LOGINS, base_rows
from afterclick.features.offline.sales import SALES
from afterclick.features.offline.sources import USER_EVENTS, read_user_events
from afterclick.features.offline.targets import targets_of
from afterclick.features.spec import FeatureSpec
from afterclick.features.table import Features
from afterclick.storage import Location

FORMAT_VERSION = 2


class Layout:
    """The files of a data set."""

    def __init__(self, root: Location) -> None:
        self.root = root
        self.manifest = root / "dataset.json"
        self.sources = root / "sources"
        self.aggregate_history = root / "crowd.arrow"
        self.ledger = root / "ledger"
        self.targets = root / "targets"
        self.sales = root / "sales"
        self.logins = root / "logins"
        self.parts = root / "parts"
        self.items = root / OWN_FILE
        self.users = root / "users.parquet"
        self.scratch = root / "scratch"

    def shard(self, split: str, name: str) -> Location:
        return self.root / split / name

    def clear(self) -> None:
        files = (
            self.manifest,
            self.aggregate_history,
            self.ledger,
            self.targets,
            self.sales,
            self.logins,
            self.parts,
            *(self.root / name for name in ITEM_FILES),
            self.users,
            self.scratch,
        )
        for location in (*files, *(self.root / split for split in (*ALL_SPLITS, SET_ASIDE)), self.sources):
            location.delete()


@dataclass(frozen=True)
class Shard:
    """One partition's requests in one split, in time order."""

    location: Location
    split: str
    requests: int
    impressions: int

    def features(self) -> Features:
        return Features.load(self.location / "features.arrow")

    def ids(self) -> pa.Table:
        """request_id, user_id and item_id, for each candidate."""
        return (self.location / "ids.parquet").read_parquet()

    def is_real(self) -> Array:
        """For each request, whether its impressions were logged and not sampled."""
        request_ids = self.ids()["request_id"].take(self.features().offsets[:-1])
        return np.asarray(~pc.starts_with(request_ids, SAMPLED_REQUEST).to_numpy())

    def save(self, features: Features, ids: pa.Table) -> None:
        features.save(self.location / "features.arrow")
        (self.location / "ids.parquet").write_parquet(ids)


@dataclass(frozen=True)
class Dataset:
    location: Location
    spec: FeatureSpec
    summary: LogSummary
    all_shards: tuple[Shard, ...]

    @classmethod
    def open(cls, location: Location) -> Self:
        layout = Layout(location)
        manifest = layout.manifest.read_json()
        if manifest["format"] > FORMAT_VERSION:
            raise AfterclickError(
                f"{location.url} has format {manifest['format']}; upgrade afterclick to read it."
            )
        shards = tuple(
            Shard(layout.shard(split, name), split, *sizes) for split, name, *sizes in manifest["shards"]
        )
        spec, summary = FeatureSpec(**manifest["spec"]), LogSummary(**manifest["summary"])
        return cls(location, spec, summary, shards)

    def save(self) -> None:
        shards = [(s.split, s.location.name, s.requests, s.impressions) for s in self.all_shards]
        manifest = {"spec": asdict(self.spec), "summary": asdict(self.summary), "shards": shards}
        Layout(self.location).manifest.write_json({"format": FORMAT_VERSION, **manifest})

    def shards(self, split: str) -> list[Shard]:
        """Those of ALL_SPLITS hold the examples, among which no user has an outsized share.

        Those of SET_ASIDE hold the test window's other impressions: predict them, but judge nothing by them.
        """
        return [shard for shard in self.all_shards if shard.split == split]

    def catalogue(self) -> Catalogue:
        """The newest values, with their history."""
        return open_catalogue(self.location)

    def own_items(self) -> pa.Table:
        """What the log's files say, without the live catalogue's updates."""
        return Layout(self.location).items.read_parquet()

    def users(self) -> pa.Table:
        return Layout(self.location).users.read_parquet()

    def aggregate_history(self) -> Aggregates:
        """The counts as of any instant of the log."""
        return Aggregates.load(Layout(self.location).aggregate_history)

    def aggregates(self) -> Aggregates:
        """The counts at the end of the log, as serving holds them."""
        return self.aggregate_history().compacted(self.spec)

    def ledger(self) -> Iterator[CountedEvents]:
        """The events that the counts hold, for each partition. Format 1 has none."""
        return map(CountedEvents.load, Layout(self.location).ledger.children())

    def user_events(self) -> Iterator[pa.Table]:
        """Each partition's timeline. Its `user_id` is a history id."""
        sources = Layout(self.location).sources
        for file in (sources / USER_EVENTS).children():
            yield read_user_events(sources, file.name.removesuffix(".parquet"))

    def targets(self) -> Iterator[pa.Table]:
        """Each partition's clicks and orders, as `targets_of` gives them. Format 1 has none."""
        for file in (Layout(self.location).sources / USER_EVENTS).children():
            stored = Layout(self.location).targets / file.name
            yield (
                stored.read_parquet()
                if stored.exists()
                else targets_of(ASSEMBLED_EVENTS.empty_table(), self.spec)
            )

    def sales(self) -> pa.Table:
        """The purchases, as `sales_of` gives them. Format 1 has none."""
        files = Layout(self.location).sales.children()
        return pa.concat_tables([SALES.empty_table(), *(file.read_parquet() for file in files)])

    def logins(self) -> pa.Table:
        files = Layout(self.location).logins.children()
        return pa.concat_tables([LOGINS.empty_table(), *(file.read_parquet() for file in files)])

    def histories(self, users_per_batch: int = 1000) -> Iterator[dict[str, History]]:
        """Every visitor's and every customer's row at the end of the log, as a base snapshot holds it."""
        layout = Layout(self.location)
        for file, timeline in zip((layout.sources / USER_EVENTS).children(), self.user_events(), strict=True):
            parts, logins = timeline[:0], LOGINS.empty_table()
            if (layout.logins / file.name).exists():
                parts, logins = (
                    (folder / file.name).read_parquet() for folder in (layout.parts, layout.logins)
                )
            yield from base_rows(timeline, parts, logins, users_per_batch)
