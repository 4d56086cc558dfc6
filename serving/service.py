"""What one replica does, apart from HTTP and Ray: rank, take events, and keep up with the stores."""

import asyncio
import os
import socket
import time
import uuid
from contextlib import suppress
from typing import NamedTuple

import orjson

from afterclick.data.customers import LOGIN
from afterclick.db.database import OUTAGES, open_database
from afterclick.db.locks import is_sqlite
from afterclick.deployment.store import Deployments
from afterclick.eventlog.clock import SharedClock
from afterclick.eventlog.events import Incoming
from afterclick.eventlog.forgotten import FORGETTINGS
from afterclick.eventlog.request_ids import ANONYMOUS, RequestSigner, Served
from afterclick.eventlog.requests import RequestRecorder
from afterclick.experiments.assignment import Assignment
from afterclick.experiments.guardrail import stop_if_harmful
from afterclick.features.external.values import LiveValues
from afterclick.features.history.row import History
from afterclick.inference.candidates import Model
from afterclick.online.ingest import Ingest
from afterclick.online.item_stats import OnlineItemStats
from afterclick.online.maintenance import Maintenance
from afterclick.online.snapshots import Snapshots
from afterclick.online.store import OnlineHistories
from afterclick.serving.deadline import Deadline
from afterclick.serving.event_queue import EventQueue
from afterclick.serving.external_features import ExternalFeatures
from afterclick.serving.histories import Histories
from afterclick.serving.items import ItemBatch, ItemReply, update_items
from afterclick.serving.loaded_models import LoadedModels, Loader
from afterclick.serving.messages import EventBatch, EventReply, RankReply, RankRequest
from afterclick.serving.metrics import ReplicaMetrics
from afterclick.serving.periodic import PeriodicTasks
from afterclick.serving.ranking import Stopwatch, aggregates_for, rank
from afterclick.settings import Settings

SILENCE_SECONDS = 2  # after which the database counts as down
LOGIN_SECONDS = 1  # how long a request waits for its login to be stored
_PREVIEWED_ITEMS = 10
# After a new catalogue, a replica waits this many times as long as it took before it takes the next.
_CATALOGUE_REST, _SHORTEST_REST = 2, 0.5


class _Inputs(NamedTuple):
    """What a request has read from the online stores."""

    history: History
    external: LiveValues | None
    are_fresh: bool


class Service:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.replica = f"{socket.gethostname()}-{os.getpid()}-{uuid.uuid4().hex[:4]}"
        self.engine = engine = open_database(settings)
        self.clock = SharedClock(engine)
        self.deployments = Deployments(engine, self.clock)
        self.loaded = LoadedModels()
        self.metrics = ReplicaMetrics(self.replica)
        self.metrics.watch(feature_age=self._feature_age, failed_versions=lambda: len(self.loaded.errors))

        self._snapshots = Snapshots(engine, settings)
        self._loader = Loader(settings, self._snapshots, self.clock)
        self._histories = Histories(OnlineHistories(settings))
        self._external = ExternalFeatures(self._snapshots, self.clock)
        self._item_stats = OnlineItemStats(engine, settings)
        self._signer = RequestSigner(engine)
        self._recorder = RequestRecorder(engine)
        self._events = EventQueue(Ingest(engine, settings, self.clock, self._snapshots).add)
        self._maintenance = Maintenance(engine, settings)
        self._following = True  # the database and the snapshots that it names
        self._asked_at: float | None = None  # of a question that the database has yet to answer
        self._forgettings = 0
        self._catalogue_due = 0.0

        self._database_deadline = Deadline("clock", remote=not is_sqlite(engine))
        self._turn, self._update_turn = asyncio.Lock(), asyncio.Lock()
        self._tasks = PeriodicTasks()

    def start(self) -> None:
        """Load what is live, then keep it so in the background."""
        self.follow()
        with suppress(Exception):  # the task below says why, and ranking must start without Redis too
            self._maintenance.catch_up()
        every = self._tasks.every
        every(0.25, "follow the deployment state", self.follow)
        every(0.2, "record rank requests", self._recorder.flush)
        every(0.25, "read the online store", self._recover)
        every(0.5, "reach the database", self._ping_database)
        every(0.5, "hear of forgotten users", self._poll_forgettings)
        every(0.5, "refresh aggregates", lambda: self._maintenance.refresh(self.loaded.specs, self.clock()))
        every(2, "bring histories up to date", self._maintenance.catch_up)
        every(5, "write items' statistics", lambda: self._item_stats.follow(self._snapshots))
        every(5, "report to the database", self._report)
        every(10, "check the guardrail", lambda: stop_if_harmful(self.deployments))
        every(3600, "archive old events", lambda: self._maintenance.retain(self.clock()))

    def stop(self) -> None:
        self._events.close()
        self._tasks.stop()
        self._histories.close()
        self._external.close()
        self._database_deadline.close()
        with suppress(*OUTAGES):
            self._recorder.flush()
            self.deployments.remove_replica(self.replica)

    def follow(self) -> None:
        """Switch to what the stores now say is live."""
        before, catalogue, started = self.loaded, self._snapshots.catalogue, time.monotonic()
        state = before.state
        try:
            self.clock.sync()
            if self.deployments.revision() != state.revision:
                state = self.deployments.state()
            specs = LoadedModels(state, before.models).specs
            self._snapshots.poll(
                specs, with_catalogue=started >= self._catalogue_due or state is not before.state
            )
            self._external.follow(specs)
            self._following = True
        except Exception:
            self._following = False
            raise
        finally:  # a snapshot that does not load must not hold up a rollback
            self.loaded = self._loader.load(state, before)
        if state is not before.state or self.loaded.errors != before.errors:
            self._report()
        elif catalogue is not self._snapshots.catalogue:
            rest = _CATALOGUE_REST * (time.monotonic() - started)
            self._catalogue_due = time.monotonic() + rest if rest > _SHORTEST_REST else 0

    async def rank(self, request: RankRequest) -> RankReply:
        # The time is taken before the row is read: training will count whatever was received before it.
        now = await self._arrival(request)
        stopwatch = Stopwatch(self.metrics.observe_stage)
        assignment, model = self.loaded.route(request.user_id)
        if not request.personalise:
            request = request.model_copy(update={"user_id": ANONYMOUS, "customer_id": None})
        history = await self._histories.read(request.user_id, request.customer_id)
        if request.customer_id and not history[1] and not self._histories.failing and self._in_step:
            await self._log_in(request)
            now = await self._arrival(request)
            history = await self._histories.read(request.user_id, request.customer_id)
        inputs = await self._inputs(*history, request.user_id, model, now)
        stopwatch.lap("history")
        # A replica is one core, and a scoring thread would spend a fifth of it fighting the loop for the
        # interpreter. So the loop scores, and between two requests it takes in, refuses and answers others.
        async with self._turn:
            await asyncio.sleep(0)
            stopwatch.lap("queue")
            return self._rank(request, now, assignment, model, inputs, stopwatch)

    async def add_events(self, batch: EventBatch) -> EventReply:
        """Returns once the events are durable."""
        events = [event.incoming() for event in batch.events]
        self.clock.check(event.timestamp for event in events)  # now, or it would fail its whole group
        receipt = await asyncio.wrap_future(self._events.submit(events))
        reply = EventReply(accepted=receipt.accepted, duplicates=receipt.duplicates)
        if receipt.unknown_requests:
            reply["unknown_requests"] = receipt.unknown_requests
        if receipt.not_returned:
            reply["not_returned"] = receipt.not_returned
        return reply

    async def update_items(self, batch: ItemBatch) -> ItemReply:
        """Returns once the change is durable. Replicas then follow it, this one too."""

        def update() -> ItemReply:
            self.clock.sync()  # so that on a replay it is dated after this replica's requests
            return update_items(self.engine, self._snapshots.files, batch)

        async with self._update_turn:  # they would only wait for each other, each in a thread
            return await asyncio.to_thread(update)

    def preview(
        self, user_id: str, trigger_id: str | None, candidates: list[str] | None
    ) -> dict[str, list[tuple[str, float | None, str | None]]]:
        """Each live model's top items, with their scores and categories. Nothing is logged or counted."""
        fields = {
            "user_id": user_id,
            "trigger_id": trigger_id,
            "candidates": candidates,
            "k": _PREVIEWED_ITEMS,
        }
        request = RankRequest.from_json(orjson.dumps(fields))
        now, row = self.clock(), asyncio.run(self._histories.read(user_id))

        def top(model: Model) -> list[tuple[str, float | None, str | None]]:
            history, external, _ = asyncio.run(self._inputs(*row, user_id, model, now))
            live = aggregates_for(model, self._snapshots), history, now
            items = rank(request, model, *live, Stopwatch(), external, self.loaded.state.rules).items
            item_ids = [item["item_id"] for item in items]
            scores = [item["score"] if model.scorer else None for item in items]
            categories = model.catalogue.values("category", model.catalogue.rows(item_ids))
            return list(zip(item_ids, scores, categories, strict=True))

        return {model.version: top(model) for model in self.loaded.models.values()}

    async def _arrival(self, request: RankRequest) -> int:
        return await self._replay_arrival(request.instant) if self.clock.replay else self.clock()

    async def _log_in(self, request: RankRequest) -> None:
        """It is an event, so that training and every replica learn of the link as this request does."""
        instant = request.instant if self.clock.replay else None
        login = Incoming(LOGIN, request.user_id, "", instant, customer_id=request.customer_id)
        with suppress(*OUTAGES, TimeoutError):  # the reply then says that it is degraded
            await asyncio.wait_for(asyncio.wrap_future(self._events.submit([login])), LOGIN_SECONDS)

    async def _inputs(
        self, history: History, is_fresh: bool, user_id: str, model: Model, now: int
    ) -> _Inputs:
        if model.scorer is None:
            return _Inputs(history, None, is_fresh)
        external, are_fresh = await self._external.read(model.spec, user_id, now)
        return _Inputs(history, external, is_fresh and are_fresh)

    def _rank(
        self,
        request: RankRequest,
        now: int,
        assignment: Assignment,
        model: Model,
        inputs: _Inputs,
        stopwatch: Stopwatch,
    ) -> RankReply:
        history, external, fresh = inputs
        rules = self.loaded.state.rules
        ranking = rank(
            request, model, aggregates_for(model, self._snapshots), history, now, stopwatch, external, rules
        )

        served = Served(
            user_id=request.user_id,
            requested_at=now,
            model=model.version,
            arm=assignment.arm,
            experiment=assignment.experiment,
            holdout=assignment.holdout,
            period=assignment.period,
            trigger_id=ranking.trigger_id,
            trigger_given=bool(request.triggers),
            scenario=request.scenario,
            customer_id=request.customer_id,
        )
        item_ids = [item["item_id"] for item in ranking.items]
        reply = RankReply(
            request_id=self._signer.sign(served, item_ids),
            model=model.version,
            arm=assignment.arm,
            trigger_id=ranking.trigger_id,
            items=ranking.items,
            calibrated=model.calibrated,
            degraded=not (fresh and self._in_step),
        )
        if request.explain:
            reply["intensity"] = ranking.intensity

        scores = [item["score"] for item in ranking.items] if model.calibrated else None
        self._recorder.add(reply["request_id"], served, item_ids, scores, request.context)
        if model.scorer:
            self.metrics.count_candidates(model.version, ranking.scored, ranking.unknown_share)
        if reply["degraded"]:
            self.metrics.count_degraded()
        stopwatch.lap("reply")
        return reply

    @property
    def _in_step(self) -> bool:
        asked_at = self._asked_at
        return self._following and (asked_at is None or time.monotonic() - asked_at < SILENCE_SECONDS)

    def _ping_database(self) -> None:
        """A frozen database keeps its connections and raises nothing, so only its silence shows it."""
        self._asked_at = self._asked_at or time.monotonic()
        with self.engine.connect() as connection:
            connection.exec_driver_sql("SELECT 1")
        self._asked_at = None

    def _poll_forgettings(self) -> None:
        with self.engine.connect() as connection:
            forgettings = FORGETTINGS.get(connection)
        if forgettings != self._forgettings:
            self._histories.forget_all()
            self._forgettings = forgettings

    async def _replay_arrival(self, timestamp: int | None) -> int:
        """A replay can jump past a refresh, and then the request waits for the counts that it is due."""
        if timestamp is None and self._in_step:
            with suppress(*OUTAGES, TimeoutError):
                await self._database_deadline.read(self.clock.pull)  # another replica may just have jumped
        now = self.clock.arrival(timestamp)
        if self._in_step:
            with suppress(Exception):  # ranking goes on while a store is down, and the tasks say so
                specs = self.loaded.specs
                if any(self._snapshots.aggregates(spec).until < spec.counts_as_of(now) for spec in specs):
                    await asyncio.to_thread(self._maintenance.refresh, specs, now)
                    await asyncio.to_thread(self._snapshots.poll, specs)
        return now

    def _recover(self) -> None:
        """A store that comes back may have missed events or lost its rows, so it catches up first."""
        if self._histories.failing:
            self._maintenance.catch_up()
            self._histories.probe()

    def _report(self) -> None:
        loaded = self.loaded
        versions = dict.fromkeys(model.version for model in loaded.models.values())
        self.deployments.report_replica(self.replica, loaded.state.revision, versions, loaded.errors)

    def _feature_age(self) -> int | None:
        now, models = self.clock(), self.loaded.models.values()
        return max((now - self._snapshots.aggregates(m.spec).until for m in models if m.scorer), default=None)
