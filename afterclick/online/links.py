"""Which visitors the data sets linked to which customers. Only `forget` needs to know."""

import pyarrow as pa
import pyarrow.compute as pc
from sqlalchemy import Engine

from afterclick.eventlog.forgotten import ForgottenSince
from afterclick.features.offline.dataset import Dataset
from afterclick.features.offline.logins import LOGINS
from afterclick.features.sql import query
from afterclick.settings import Settings
from afterclick.storage import Location

LINKS = pa.schema(LOGINS.field(name) for name in ("user_id", "customer_id", "known_at"))  # of the last login


class Links:
    """Hold HISTORIES_LOCK to change them."""

    def __init__(self, settings: Settings) -> None:
        self._file = Location(settings.storage_url) / "online" / "links.parquet"

    def read(self) -> pa.Table:
        return self._file.read_parquet() if self._file.exists() else LINKS.empty_table()

    def add(self, logins: pa.Table) -> None:
        if len(logins):
            both = pa.concat_tables([self.read(), logins.select(LINKS.names)])
            self._file.write_parquet(latest_links(both))

    def add_dataset(self, engine: Engine, dataset: Dataset) -> None:
        """Without those who were forgotten since its run began."""
        logins = dataset.logins()
        is_gone = ForgottenSince(engine, dataset.summary.forgettings).covers_logins(logins)
        self.add(logins.filter(pc.invert(is_gone)))

    def remove(self, customer_id: str) -> None:
        links = self.read()
        if len(links):
            self._file.write_parquet(links.filter(pc.field("customer_id") != customer_id))


def latest_links(logins: pa.Table) -> pa.Table:
    return query(
        "SELECT user_id, customer_id, max(known_at) AS known_at FROM logins GROUP BY ALL", logins=logins
    ).cast(LINKS)
