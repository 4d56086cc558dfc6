"""A replica's copy of the live catalogue and crowd counts."""

import threading
from collections.abc import Iterable

from sqlalchemy import Engine

from afterclick.errors import AfterclickError
from afterclick.features.catalogue import Catalogue, has_items_file
from afterclick.features.crowd import Crowd
from afterclick.features.spec import FeatureSpec
from afterclick.features.warm import prepare
from afterclick.online.publishing import SnapshotFiles
from afterclick.settings import Settings
from afterclick.store.published import PUBLISHED, CrowdFile


class Snapshots:
    """Reading never waits: `poll` loads and prepares what is new, then swaps it in."""

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine = engine
        self._files = SnapshotFiles(settings)
        self._polling = threading.Lock()
        self._catalogue_key: tuple[str | None, bool] = None, False
        self._base_name: str | None = None
        self._only_listed = False
        self._crowds: dict[str, tuple[CrowdFile, Crowd]] = {}
        self.catalogue = Catalogue(self._files.load_items(None))

    def poll(self, specs: Iterable[FeatureSpec]) -> None:
        """Load the catalogue, and the counts that these specs need."""
        wanted = {spec.crowd_key: spec for spec in specs}
        with self._polling:
            with self._engine.connect() as connection:
                published = PUBLISHED.get(connection)
            in_use = {self.catalogue}  # models keep the old one until they are bound to the new
            if (base_name := published["base_catalogue"]) != self._base_name:
                self._only_listed = has_items_file(self._files.load_items(base_name))
                self._base_name = base_name
            if (catalogue_key := (published["catalogue"], self._only_listed)) != self._catalogue_key:
                items = self._files.load_items(published["catalogue"])
                catalogue = Catalogue(items, only_listed=self._only_listed)
                for key in wanted.keys() & self._crowds.keys():
                    prepare(wanted[key], catalogue, self.crowd(wanted[key]))
                self.catalogue, self._catalogue_key = catalogue, catalogue_key
                in_use.add(catalogue)
            # Counts that are no longer asked for stay, for requests that a retired model is still scoring.
            for key in wanted.keys() & published["crowds"].keys():
                self._load(wanted[key], published["crowds"][key]["latest"], in_use)

    def has_crowd(self, spec: FeatureSpec) -> bool:
        return spec.crowd_key in self._crowds

    def crowd(self, spec: FeatureSpec) -> Crowd:
        """The newest counts. They keep their recent past, so a request reads them as of its own time."""
        if not self.has_crowd(spec):
            raise AfterclickError("No crowd counts are published for this model's features.")
        return self._crowds[spec.crowd_key][1]

    def _load(self, spec: FeatureSpec, file: CrowdFile, catalogues: Iterable[Catalogue]) -> None:
        loaded, crowd = self._crowds.get(spec.crowd_key, (None, None))
        if loaded == file:
            return
        if loaded and crowd and loaded["name"] == file["name"]:
            crowd = Crowd(crowd.tables, file["until"])
        else:
            crowd = self._files.load_crowd(file)
        for catalogue in catalogues:
            prepare(spec, catalogue, crowd)
        self._crowds[spec.crowd_key] = file, crowd
