"""afterclick's two ways into the table: through a real server, and in this process with frozen aggregates."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

import httpx

from afterclick.clock import micros
from afterclick.components.run import Run
from afterclick.deployment.store import open_deployments
from afterclick.features.history.row import History, HistoryEvent
from afterclick.features.offline.dataset import Dataset
from afterclick.inference.bundle import bundle_location, load_bundle
from afterclick.inference.candidates import Model
from afterclick.serving.messages import RankRequest
from afterclick.serving.ranking import Stopwatch, rank
from afterclick.settings import Settings
from benchmarks.lists.cases import Case


class Served:
    """The server counts the events that it observes, as it would in a shop. It hears of no impressions."""

    def __init__(self, client: httpx.Client) -> None:
        self._client = client

    def observe(self, event: Any) -> None:
        fields = {name: getattr(event, name) for name in ("event", "user_id", "item_id")}
        self._post("/v1/events", {"events": [fields | {"timestamp": event.timestamp.isoformat()}]})

    def recommend(self, case: Case, k: int) -> list[str]:
        body = {"user_id": case.user_id, "trigger_ids": case.trigger_ids, "k": k}
        reply = self._post("/v1/rank", body | ({"timestamp": case.time.isoformat()} if case.time else {}))
        if reply["degraded"]:
            raise RuntimeError("The server gave a degraded reply. Run the benchmark on an idle machine.")
        return [item["item_id"] for item in reply["items"]]

    def _post(self, path: str, body: dict[str, Any]) -> Any:
        reply = self._client.post(path, json=body)
        if reply.is_error:
            raise RuntimeError(f"{path} answered {reply.status_code}: {reply.text}")
        return reply.json()


class Frozen:
    """As for the baselines, an observed event changes its user's history and nothing else."""

    def __init__(self, settings: Settings, user_ids: Collection[str]) -> None:
        state = open_deployments(settings).state()
        champion = state.versions[state.champion]
        challengers = Run(settings, champion.run).challengers
        dataset = Dataset.open(next(c.dataset for c in challengers if c.recipe_name == champion.recipe))
        ranker, catalogue = load_bundle(bundle_location(settings, champion.name)).ranker, dataset.catalogue()
        self._model = Model(champion.name, ranker.spec, catalogue, ranker.bind(catalogue))
        self._aggregates, self._end = dataset.aggregates(), dataset.summary.last + 1
        self._histories = defaultdict[str, History](History)
        for batch in dataset.histories():
            self._histories.update({user_id: row for user_id, row in batch.items() if user_id in user_ids})

    def observe(self, event: Any) -> None:
        at = micros(event.timestamp)
        added = [HistoryEvent(event.event, event.item_id, at, at)]
        self._histories[event.user_id] = self._histories[event.user_id].adding(added, through=0)

    def recommend(self, case: Case, k: int) -> list[str]:
        request = RankRequest(user_id=case.user_id, trigger_ids=list(case.trigger_ids), k=k)
        history, now = self._histories[case.user_id], micros(case.time) if case.time else self._end
        ranking = rank(request, self._model, self._aggregates, history, now, Stopwatch())
        return [item["item_id"] for item in ranking.items]
