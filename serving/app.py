"""The Ray Serve application: one deployment, each replica of which holds every live model."""

import sys
from typing import TYPE_CHECKING, Literal

from pydantic import BaseModel, ConfigDict, Field
from ray import serve

from afterclick.runtime import keep_local
from afterclick.serving import limits
from afterclick.serving.access import check_exposure
from afterclick.settings import Settings
from afterclick.startup import collect_garbage_less_often

if TYPE_CHECKING:
    from fastapi import FastAPI
    from prometheus_client import Metric

# PyTorch gives up the interpreter in every operation. At Python's default of 5 ms, a busy background thread
# could hold up each of a request's hundred operations that long.
_SWITCH_SECONDS = 0.0002


class Arguments(BaseModel):
    """The `args` of the application in a Serve config."""

    model_config = ConfigDict(extra="forbid")

    host: str = "0.0.0.0"  # where Serve listens, which decides whether a token is required
    clock: Literal["wall", "replay"] = "wall"
    replicas: int | None = Field(None, ge=1)


class RankingReplica:
    def __init__(self, arguments: Arguments, settings: Settings | None) -> None:
        keep_local()
        collect_garbage_less_often()
        # Imported here, so that building the application loads neither PyTorch nor Feast.
        from afterclick.db.database import open_database
        from afterclick.eventlog.clock import start_clock
        from afterclick.serving.service import Service

        settings = settings or Settings.from_environment()
        check_exposure(arguments.host, settings)
        start_clock(open_database(settings), arguments.clock)
        sys.setswitchinterval(_SWITCH_SECONDS)
        self._service = Service(settings)

    def __serve_build_asgi_app__(self) -> "FastAPI":
        from afterclick.serving.api import create_app
        from afterclick.serving.metrics_endpoint import scrape_serve_replicas

        return create_app(self._service, scrape_serve_replicas("collect_metrics"))

    async def collect_metrics(self) -> list["Metric"]:
        return self._service.metrics.collect()


def build(arguments: Arguments) -> serve.Application:
    """The entry point for a RayService, whose replicas read their settings from the environment."""
    return application(arguments, None)


def application(arguments: Arguments, settings: Settings | None) -> serve.Application:
    deployment = serve.deployment(
        serve.ingress()(RankingReplica),
        name="Ranker",
        # Above the API's own limits, which refuse with a reason. These bound the bodies still arriving.
        max_ongoing_requests=2 * (limits.OPEN_RANK_REQUESTS + limits.OPEN_EVENT_BATCHES),
        max_queued_requests=limits.OPEN_RANK_REQUESTS,
        health_check_period_s=2,
        graceful_shutdown_wait_loop_s=0.1,
        logging_config={"enable_access_log": False, "log_level": "ERROR"},
    )
    if arguments.replicas:
        deployment = deployment.options(num_replicas=arguments.replicas)
    return deployment.bind(arguments, settings)
