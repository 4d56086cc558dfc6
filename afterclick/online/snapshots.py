"""A replica's copy of the live catalogue and aggregates."""

import threading
from collections.abc import Iterable

from sqlalchemy import Engine

from afterclick.deployment.published import PUBLISHED, AggregatesFile, Published
from afterclick.errors import AfterclickError
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.catalogue import Catalogue
from afterclick.features.item_tables import has_items_file
from afterclick.features.spec import FeatureSpec
from afterclick.inference.warm import prepare
from afterclick.online.publishing import SnapshotFiles
from afterclick.settings import Settings


class Snapshots:
    """Reading never waits: `poll` loads and prepares what is new, then swaps it in."""

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine = engine
        self.files = SnapshotFiles(settings)
        self._polling = threading.Lock()
        self._catalogue_key: tuple[str | None, bool] = None, False
        self._base_name: str | None = None
        self._only_listed = False
        self._aggregates: dict[str, tuple[AggregatesFile, Aggregates]] = {}
        self.catalogue = Catalogue(self.files.load_items(None))

    def poll(self, specs: Iterable[FeatureSpec], *, with_catalogue: bool = True) -> None:
        """Load the catalogue, and the counts that these specs need."""
        wanted = {spec.aggregates_key: spec for spec in specs}
        with self._polling:
            published = self._published()
            in_use = {self.catalogue}  # models keep the old one until they are bound to the new
            if with_catalogue:
                self._load_catalogue(
                    published, [wanted[key] for key in wanted.keys() & self._aggregates.keys()]
                )
                in_use.add(self.catalogue)
            # Counts that are no longer asked for stay, for requests that a retired model is still scoring.
            for key in wanted.keys() & published["crowds"].keys():
                self._load(wanted[key], published["crowds"][key]["latest"], in_use)

    def has_aggregates(self, spec: FeatureSpec) -> bool:
        return spec.aggregates_key in self._aggregates

    def aggregates(self, spec: FeatureSpec) -> Aggregates:
        """The newest counts. They keep their recent past, so a request reads them as of its own time."""
        if not self.has_aggregates(spec):
            raise AfterclickError("No aggregates are published for this model's features.")
        return self._aggregates[spec.aggregates_key][1]

    def loaded(self, file: AggregatesFile) -> Aggregates | None:
        held = list(self._aggregates.values())
        return next((aggregates for own, aggregates in held if own["name"] == file["name"]), None)

    def _published(self) -> Published:
        with self._engine.connect() as connection:
            return PUBLISHED.get(connection)

    def _load_catalogue(self, published: Published, specs: Iterable[FeatureSpec]) -> None:
        if (base_name := published["base_catalogue"]) != self._base_name:
            self._only_listed = has_items_file(self.files.load_items(base_name))
            self._base_name = base_name
        if (key := (published["catalogue"], self._only_listed)) == self._catalogue_key:
            return
        try:
            items = self.files.load_items(published["catalogue"])
        except FileNotFoundError:
            if (newer := self._published())["catalogue"] == published["catalogue"]:
                raise
            self._load_catalogue(newer, specs)  # updates have replaced it twice meanwhile
            return
        catalogue = Catalogue(items, only_listed=self._only_listed, earlier=self.catalogue)
        for spec in specs:
            prepare(spec, catalogue, self.aggregates(spec))
        self.catalogue, self._catalogue_key = catalogue, key

    def _load(self, spec: FeatureSpec, file: AggregatesFile, catalogues: Iterable[Catalogue]) -> None:
        loaded, aggregates = self._aggregates.get(spec.aggregates_key, (None, None))
        if loaded == file:
            return
        if loaded and aggregates and loaded["name"] == file["name"]:
            aggregates = Aggregates(aggregates.tables, file["until"])
        else:
            aggregates = self.files.load_aggregates(file)
        for catalogue in catalogues:
            prepare(spec, catalogue, aggregates)
        self._aggregates[spec.aggregates_key] = file, aggregates
