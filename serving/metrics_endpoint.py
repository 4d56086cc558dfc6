"""GET /metrics. Whichever replica is asked answers for the whole service, so one scrape target is enough."""

import logging
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from fastapi import APIRouter, Response
from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4, generate_latest

from afterclick.db.database import OUTAGES
from afterclick.deployment.store import Deployments
from afterclick.experiments.recent import RecentReports
from afterclick.serving.metrics_totals import business_counters, deployment_gauges
from afterclick.serving.periodic import first_line

# What ReplicaMetrics.collect gives on each replica, or the error that came instead.
ReplicaScrape = Callable[[], list[list[Metric] | Exception]]

_PATIENCE_SECONDS = 3

logger = logging.getLogger(__name__)


def scrape_serve_replicas(method: str) -> ReplicaScrape:
    """Call this method of the Serve deployment, which gives ReplicaMetrics.collect(), on every replica."""
    from afterclick.internals.ray_serve import own_deployment

    handle = own_deployment()
    return lambda: list(handle.broadcast(method).results(timeout_s=_PATIENCE_SECONDS, return_exceptions=True))


def metrics_router(deployments: Deployments, reports: RecentReports, replicas: ReplicaScrape) -> APIRouter:
    router = APIRouter()

    @router.get("/metrics", include_in_schema=False)
    def metrics() -> Response:
        families = [*_operational(replicas), *_business(deployments, reports)]
        return Response(generate_latest(_Collected(families)), media_type=CONTENT_TYPE_PLAIN_0_0_4)

    return router


@dataclass
class _Collected:
    families: list[Metric]

    def collect(self) -> Iterable[Metric]:
        return self.families


def _operational(replicas: ReplicaScrape) -> list[Metric]:
    answers = replicas()
    collected = [answer for answer in answers if not isinstance(answer, Exception)]
    merged: dict[str, Metric] = {}
    for families in collected:
        for family in families:
            merged.setdefault(family.name, Metric(family.name, family.documentation, family.type))
            merged[family.name].samples += family.samples
    count = GaugeMetricFamily(
        "afterclick_replicas", "Replicas that were asked for metrics.", labels=["state"]
    )
    count.add_metric(["answering"], len(collected))
    count.add_metric(["silent"], len(answers) - len(collected))
    return [*merged.values(), count]


def _business(deployments: Deployments, reports: RecentReports) -> list[Metric]:
    """Nothing but a flag while the database is down, which is when the other metrics matter most."""
    try:
        families = [*business_counters(deployments.engine), *deployment_gauges(deployments.state(), reports)]
    except OUTAGES as error:
        logger.warning("Business metrics are left out: %s", first_line(error))
        families = []
    reachable = GaugeMetricFamily("afterclick_database_up", "1 if the database answered.", bool(families))
    return [*families, reachable]
