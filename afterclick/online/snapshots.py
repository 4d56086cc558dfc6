"""A replica's copy of the live catalogue and crowd counts."""

import threading
from collections.abc import Iterable

from sqlalchemy import Engine

from afterclick.errors import AfterclickError
from afterclick.features.catalogue import Catalogue
from afterclick.features.crowd import Crowd
from afterclick.features.spec import FeatureSpec
from afterclick.online.publishing import SnapshotFiles
from afterclick.settings import Settings
from afterclick.store.published import PUBLISHED, CrowdFile


class Snapshots:
    """Reading never waits: `poll` loads what is new, then swaps it in."""

    def __init__(self, engine: Engine, settings: Settings) -> None:
        self._engine = engine
        self._files = SnapshotFiles(settings)
        self._polling = threading.Lock()
        self._catalogue_name: str | None = None
        self._crowds: dict[str, tuple[CrowdFile, Crowd]] = {}
        self.catalogue = Catalogue(self._files.load_items(None))

    def poll(self, specs: Iterable[FeatureSpec]) -> None:
        """Load the catalogue, and the counts that these specs need."""
        keys = {spec.crowd_key for spec in specs}
        with self._polling:
            with self._engine.connect() as connection:
                published = PUBLISHED.get(connection)
            if published["catalogue"] != self._catalogue_name:
                self.catalogue = Catalogue(self._files.load_items(published["catalogue"]))
                self._catalogue_name = published["catalogue"]
            # Counts that are no longer asked for stay, for requests that a retired model is still scoring.
            for key in keys & published["crowds"].keys():
                self._load(key, published["crowds"][key]["latest"])

    def has_crowd(self, spec: FeatureSpec) -> bool:
        return spec.crowd_key in self._crowds

    def crowd(self, spec: FeatureSpec) -> Crowd:
        """The newest counts. They keep their recent past, so a request reads them as of its own time."""
        if not self.has_crowd(spec):
            raise AfterclickError("No crowd counts are published for this model's features.")
        return self._crowds[spec.crowd_key][1]

    def _load(self, key: str, file: CrowdFile) -> None:
        loaded, crowd = self._crowds.get(key, (None, None))
        if not loaded or not crowd or loaded["name"] != file["name"]:
            self._crowds[key] = file, self._files.load_crowd(file)
        elif loaded["until"] != file["until"]:
            self._crowds[key] = file, Crowd(crowd.tables, file["until"])
