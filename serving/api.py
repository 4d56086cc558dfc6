"""The HTTP API, as an ASGI application that runs with or without Ray."""

import asyncio
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from importlib.metadata import version
from typing import Any

import orjson
from fastapi import FastAPI, HTTPException, Request, Response
from fastapi.responses import JSONResponse
from fastapi.routing import APIRoute
from fastapi_offline import FastAPIOffline
from starlette.requests import ClientDisconnect

from afterclick.clock import iso
from afterclick.db.database import OUTAGES
from afterclick.errors import InputError
from afterclick.experiments.recent import RecentReports
from afterclick.serving import limits
from afterclick.serving.access import AccessControl
from afterclick.serving.console import console_router
from afterclick.serving.items import ItemBatch, ItemReply
from afterclick.serving.loaded_models import NotReadyError
from afterclick.serving.messages import EventBatch, EventReply, Message, RankReply, RankRequest, Refusal
from afterclick.serving.metrics import MeasureRequests
from afterclick.serving.metrics_endpoint import ReplicaScrape, metrics_router
from afterclick.serving.service import Service

_RETRY_SOON = {"Retry-After": "1"}
_REFUSALS: dict[int | str, dict[str, Any]] = {
    413: {"model": Refusal, "description": "The body is too large."},
    422: {"model": Refusal, "description": "A field is wrong; the detail names it."},
    503: {"model": Refusal, "description": "Overloaded, or not ready. Try again."},
}


def create_app(service: Service, replicas: ReplicaScrape | None = None) -> FastAPI:
    """The service runs for the application's lifespan. `replicas` gathers every replica's metrics."""

    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        await asyncio.to_thread(service.start)
        yield
        await asyncio.to_thread(service.stop)

    app = FastAPIOffline(
        title="afterclick",
        summary="Rank what to show after a click, and report what the shopper did.",
        version=version("afterclick"),
        redoc_url=None,
        static_url="/docs/assets",
        lifespan=lifespan,
    )
    ranks, batches = _Admission(limits.OPEN_RANK_REQUESTS), _Admission(limits.OPEN_EVENT_BATCHES)
    updates = _Admission(limits.OPEN_ITEM_BATCHES)

    async def rank(request: RankRequest) -> RankReply:
        """Order candidates for a user who has just clicked the trigger."""
        with ranks.admit():
            return await service.rank(request)

    async def events(batch: EventBatch) -> EventReply:
        """Store events. The answer comes once all are durable; a refusal stores none."""
        with batches.admit():
            return await service.add_events(batch)

    async def items(batch: ItemBatch) -> ItemReply:
        """Add items and change others, with the admin token. A refusal changes nothing."""
        with updates.admit():
            return await service.update_items(batch)

    for path, endpoint in (("/v1/rank", rank), ("/v1/events", events), ("/v1/items", items)):
        app.router.add_api_route(
            path, endpoint, methods=["POST"], responses=_REFUSALS, route_class_override=_JsonRoute
        )

    @app.get("/healthz")
    async def alive() -> dict[str, str]:
        """The replica is running."""
        return {"status": "ok"}

    @app.get("/readyz", responses={503: _REFUSALS[503]})
    async def ready() -> dict[str, str]:
        """The replica has a warm model to rank with. It stays ready while degraded."""
        model, clock = service.loaded.champion.version, "replay" if service.clock.replay else "wall"
        return {"status": "ok", "model": model, "clock": clock, "now": iso(service.clock())}

    reports = RecentReports(service.deployments)
    scrape = replicas or (lambda: [service.metrics.collect()])
    app.include_router(metrics_router(service.deployments, reports, scrape))
    app.include_router(console_router(service.deployments, reports, service.preview))

    app.add_exception_handler(InputError, _refusing(422))
    app.add_exception_handler(ClientDisconnect, _refusing(400, "The body was cut off."))
    app.add_exception_handler(NotReadyError, _refusing(503))
    for outage in OUTAGES:
        app.add_exception_handler(outage, _refusing(503, "The database is unavailable. Try again."))
    app.add_middleware(AccessControl, settings=service.settings)
    app.add_middleware(MeasureRequests, metrics=service.metrics)
    return app


class _JsonRoute(APIRoute):
    """Documented from its signature like any route, but parsed in one pass and answered without a second."""

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        message: type[Message] = next(iter(self.endpoint.__annotations__.values()))

        async def handle(request: Request) -> Response:
            reply = await self.endpoint(message.from_json(await _body(request)))
            return Response(orjson.dumps(reply), media_type="application/json")

        return handle


async def _body(request: Request) -> bytearray:
    body, announced = bytearray(), int(request.headers.get("content-length", 0))
    if announced <= limits.BODY_BYTES:
        async for chunk in request.stream():
            body += chunk
            if len(body) > limits.BODY_BYTES:
                break
        else:
            return body
    raise HTTPException(413, f"The body may have at most {limits.BODY_BYTES:,} bytes.")


class _Admission:
    """Refuses work beyond a limit, so that overload shows as a prompt 503 and not as a growing queue."""

    def __init__(self, limit: int) -> None:
        self._free = limit

    @contextmanager
    def admit(self) -> Iterator[None]:
        if not self._free:
            raise HTTPException(503, "The server is overloaded. Try again.", _RETRY_SOON)
        self._free -= 1
        try:
            yield
        finally:
            self._free += 1


def _refusing(status: int, detail: str | None = None) -> Callable[..., Coroutine[Any, Any, Response]]:
    async def refuse(_: Request, error: Exception) -> Response:
        return JSONResponse({"detail": detail or str(error)}, status, _RETRY_SOON if status == 503 else None)

    return refuse
