"""Users' histories in Feast's online store."""

from collections.abc import Mapping, Sequence

from feast.protos.feast.types.Value_pb2 import Value

from afterclick.feature_repo.store import OnlineView, Row
from afterclick.feature_repo.views import user_rows
from afterclick.features.history.row import History
from afterclick.features.offline.sources import ROW
from afterclick.settings import Settings


class OnlineHistories:
    """Safe to share between threads. Feast cannot compare and set, so a writer must hold the users' locks."""

    def __init__(self, settings: Settings) -> None:
        self.remote = bool(settings.redis_url)  # whether a read crosses the network
        self._rows = OnlineView(settings, user_rows())

    def read(self, user_ids: Sequence[str]) -> list[History]:
        return list(map(_history, self._rows.read(user_ids)))

    def write(self, histories: Mapping[str, History]) -> None:
        self._rows.write(
            (user_id, {ROW: Value(bytes_val=row.to_bytes())}) for user_id, row in histories.items()
        )

    def delete(self, user_id: str) -> None:
        self._rows.delete(user_id)


def _history(values: Row | None) -> History:
    content = values and values[ROW].bytes_val
    return History.from_bytes(content) if content else History()
