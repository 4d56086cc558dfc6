"""How one replica is doing. These counters live in its memory, and start again with it."""

import time
from collections.abc import Callable

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, Metric, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from afterclick.clock import SECOND
from afterclick.internals.prometheus import keep_values_in_memory

_ROUTES = ("/v1/rank", "/v1/events")
_SECONDS = (0.0002, 0.0005, 0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5)


class ReplicaMetrics:
    """No argument of these methods may be text from a client: each becomes a label."""

    def __init__(self, replica: str) -> None:
        keep_values_in_memory()
        self._replica = replica
        self._registry = registry = CollectorRegistry()
        ProcessCollector(namespace="afterclick", registry=registry)

        def counter(name: str, meaning: str, *labels: str) -> Counter:
            return Counter(f"afterclick_{name}", meaning, labels, registry=registry)

        def histogram(name: str, meaning: str, label: str) -> Histogram:
            return Histogram(f"afterclick_{name}", meaning, [label], buckets=_SECONDS, registry=registry)

        def gauge(name: str, meaning: str) -> Gauge:
            return Gauge(f"afterclick_{name}", meaning, registry=registry)

        self._responses = counter("http_responses", "Answers of the API.", "route", "status")
        self._latency = histogram("http_duration_seconds", "Time to answer a request.", "route")
        self._stages = histogram("stage_duration_seconds", "Time in each stage of ranking.", "stage")
        self._degraded = counter("degraded_replies", "Rankings made without all of their features.")
        self._candidates = counter("candidates", "Candidates scored.", "model")
        self._unknown = counter(
            "unknown_candidates", "Candidates whose id the model had not learnt.", "model"
        )
        self._feature_age = gauge("feature_age_seconds", "Age of the oldest aggregates in use.")
        self._failed_loads = gauge("failed_versions", "Live versions that this replica could not load.")
        # A series that appears with its first error hides that error from rate().
        for route in _ROUTES:
            for status in (200, 500, 503):
                self._responses.labels(route, status)

    def count_response(self, route: str, status: int, seconds: float) -> None:
        self._responses.labels(route, status).inc()
        self._latency.labels(route).observe(seconds)

    def observe_stage(self, stage: str, seconds: float) -> None:
        self._stages.labels(stage).observe(seconds)

    def count_degraded(self) -> None:
        self._degraded.inc()

    def count_candidates(self, model: str, candidates: int, unknown_share: float) -> None:
        self._candidates.labels(model).inc(candidates)
        self._unknown.labels(model).inc(round(candidates * unknown_share))

    def watch(self, *, feature_age: Callable[[], int | None], failed_versions: Callable[[], int]) -> None:
        """What to ask at each scrape. The age is in microseconds, and None while no model needs features."""
        self._feature_age.set_function(lambda: (feature_age() or 0) / SECOND)
        self._failed_loads.set_function(failed_versions)

    def collect(self) -> list[Metric]:
        """Every series, labelled with this replica's name."""
        families = list(self._registry.collect())
        for family in families:
            family.samples = [
                sample._replace(labels={**sample.labels, "replica": self._replica})
                for sample in family.samples
                if not sample.name.endswith("_created")
            ]
        return families


class MeasureRequests:
    """ASGI middleware that counts and times the API's answers. Outermost, it sees refusals too."""

    def __init__(self, app: ASGIApp, metrics: ReplicaMetrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope.get("path") not in _ROUTES:
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), 500

        async def note_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._app(scope, receive, note_status)
        finally:
            self._metrics.count_response(scope["path"], status, time.perf_counter() - started)
