"""Lists for many users or items, made as a replica makes them, but with no server and no request logged."""

import asyncio
import time
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path
from typing import Any

import orjson
import pandas as pd
import pyarrow as pa

from afterclick.config.rules import rules_for
from afterclick.data.frames import text_column
from afterclick.data.id_tables import ITEM_IDS, USER_IDS
from afterclick.db.database import open_database
from afterclick.deployment.state import CHAMPION
from afterclick.deployment.store import Deployments
from afterclick.errors import AfterclickError, InputError
from afterclick.eventlog.clock import SharedClock
from afterclick.features.external.values import LiveValues
from afterclick.features.history.row import History
from afterclick.inference.candidates import DEFAULT_K, Model
from afterclick.inference.lists import NEW_VISITOR
from afterclick.online.maintenance import Maintenance
from afterclick.online.recovery import read_if_whole
from afterclick.online.snapshots import Snapshots
from afterclick.online.store import OnlineHistories
from afterclick.progress import Progress, silent
from afterclick.retrieval.rules.bound import bind_rules
from afterclick.serving.external_features import ExternalFeatures
from afterclick.serving.loaded_models import LoadedModels, Loader
from afterclick.serving.messages import RankRequest
from afterclick.serving.ranking import Stopwatch, aggregates_for, rank
from afterclick.settings import Settings

_ROWS_PER_BATCH = 20_000
_FEAST_SECONDS = 60  # how long a team's own online store may be down or slow
_NOT_IN_BULK = ("user_id", "customer_id", "personalise", "explain")


def recommend(
    *,
    users: pd.DataFrame | Iterable[str | int] | None = None,
    items: pd.DataFrame | Iterable[str | int] | None = None,
    home: str | Path | None = None,
    **request: Any,
) -> pd.DataFrame:
    """What the live models recommend to each user, or beside each item, with a row for each place.

    Give ids, or a frame with the columns of a file for `afterclick recommend`. Other arguments are fields of
    a rank request, such as `k`, `scenario`, `filter` and `timestamp`.
    """
    if users is not None and items is None:
        asked = _id_table(users, USER_IDS, "users")
    elif items is not None and users is None:
        asked = _id_table(items, ITEM_IDS, "items")
    else:
        raise InputError("Give either users or items.")
    settings = Settings.from_environment(home)
    if folder := settings.folder_without_database:
        raise InputError(f"Nothing is kept in {folder}. Name the right folder with `home`.")
    with closing(BulkRanker(settings, bulk_request(request))) as ranker:
        frame: pd.DataFrame = ranker.lists(asked).read_all().to_pandas()
    return frame


def _id_table(ids: pd.DataFrame | Iterable[str | int], names: tuple[str, ...], argument: str) -> pa.Table:
    if isinstance(ids, str | Path):
        raise InputError(f"{argument} must be a list of ids or a data frame, not one text or path.")
    frame = ids if isinstance(ids, pd.DataFrame) else pd.DataFrame({names[0]: list(ids)}, dtype=object)
    if names[0] not in frame:
        raise InputError(f"The frame has no column {names[0]!r}.")
    if (frame[names[0]].isna() | (frame[names[0]] == "")).any():
        raise InputError(f"Some {argument} have no {names[0]}.")
    return pa.table({name: text_column(frame, name) for name in names if name in frame})


def bulk_request(fields: Mapping[str, Any]) -> RankRequest:
    """What all the lists have in common."""
    if refused := [name for name in _NOT_IN_BULK if name in fields]:
        raise InputError(f"{refused[0]}: this field cannot be set for many lists at once.")
    options = orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_NON_STR_KEYS
    return RankRequest.from_json(orjson.dumps({"user_id": NEW_VISITOR, **fields}, str, options))


class BulkRanker:
    """Holds the models, rules, catalogue and counts that were live when it was made."""

    def __init__(self, settings: Settings, request: RankRequest) -> None:
        engine = open_database(settings)
        clock = SharedClock(engine)
        state = Deployments(engine, clock).state()
        self._request, self._now = request, request.instant or clock.arrival()

        # A replica does these all the time, but there may be none.
        specs, maintenance = LoadedModels(state).specs, Maintenance(engine, settings)
        maintenance.catch_up()
        maintenance.refresh(specs, min(self._now, clock()))

        self._snapshots, self._histories = Snapshots(engine, settings), OnlineHistories(settings)
        self._snapshots.poll(specs)
        self._loaded = Loader(settings, self._snapshots, clock).load(state, LoadedModels())
        if self._loaded.errors:
            raise AfterclickError(" ".join(self._loaded.errors.values()))
        layers = rules_for(request.scenario, state.rules) | {"": request}
        self._fields = bind_rules(layers, self._loaded.champion.catalogue).fields
        self._external = ExternalFeatures(self._snapshots, clock)
        self._external.follow(specs)

    def close(self) -> None:
        self._external.close()

    def lists(self, asked: pa.Table, progress: Progress = silent) -> pa.RecordBatchReader:
        """`asked` has the columns of USER_IDS or of ITEM_IDS. A row that is repeated gets one list."""
        asked = asked.filter(~asked.to_pandas().duplicated().to_numpy())
        whose = [name for name in asked.column_names if name in ("user_id", "customer_id")]
        texts = [*whose, "trigger_id", "model", *(["arm"] if whose else [])]
        types = dict.fromkeys(texts, pa.string())
        types |= {"rank": pa.int32(), "item_id": pa.string(), "score": pa.float32()}
        # A catalogue may well have a column named model or rank.
        fields = {
            name: f"item_{name}" if name in types else name for name in self._fields if name != "item_id"
        }
        catalogue = self._snapshots.catalogue.table.schema
        schema = pa.schema(types | {ours: catalogue.field(name).type for name, ours in fields.items()})

        def batches() -> Iterator[pa.RecordBatch]:
            done, size = 0, max(1, _ROWS_PER_BATCH // (self._request.k or DEFAULT_K))
            for some in asked.to_batches(size):
                rows = [row for ids in some.to_pylist() for row in self._rows(ids, fields)]
                yield pa.RecordBatch.from_pylist(rows, schema)
                done += len(some)
                progress("Recommending", done, len(asked))

        return pa.RecordBatchReader.from_batches(schema, batches())

    def _rows(self, ids: dict[str, Any], fields: Mapping[str, str]) -> Iterator[dict[str, Any]]:
        if "user_id" in ids:
            request = self._request.model_copy(update={name: id_ for name, id_ in ids.items() if id_})
            assignment, model = self._loaded.route(request.user_id)
            arm = assignment.arm
            history = read_if_whole(self._histories, request.user_id, request.customer_id)
        else:  # nobody is in an experiment or has a past
            request = self._request.model_copy(update={"trigger_id": ids["item_id"]})
            arm, model, history = CHAMPION, self._loaded.champion, History()
        aggregates = aggregates_for(model, self._snapshots)
        external = self._external_values(model, request.user_id)
        rules = self._loaded.state.rules
        ranking = rank(request, model, aggregates, history, self._now, Stopwatch(), external, rules)
        common = ids | {"trigger_id": ranking.trigger_id, "model": model.version, "arm": arm}
        for place, item in enumerate(ranking.items, start=1):
            own = {"rank": place, "item_id": item["item_id"], "score": item["score"]}
            yield common | own | {ours: item.get(name) for name, ours in fields.items()}

    def _external_values(self, model: Model, user_id: str) -> LiveValues | None:
        """Where a reply would be degraded, this waits."""
        if not (model.scorer and model.spec.feast_features):
            return None
        deadline = time.monotonic() + _FEAST_SECONDS
        with ThreadPoolExecutor(1) as thread:  # a notebook's own thread has an event loop already
            while time.monotonic() < deadline:
                reading = self._external.read(model.spec, user_id, self._now)
                values, are_fresh = thread.submit(asyncio.run, reading).result()
                if are_fresh:
                    return values
                time.sleep(0.25)
        raise AfterclickError(f"The online store of {model.spec.feast_repo} is down or slow.")
