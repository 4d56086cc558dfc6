"""Simulated shoppers who visit a live server over HTTP, and react to what it shows them."""

import time
import uuid
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import httpx
import numpy as np
import pyarrow as pa

from afterclick.clock import DAY, iso, micros, wall_clock
from afterclick.errors import AfterclickError, InputError
from afterclick.progress import Progress, silent
from afterclick.simulation.shop import NO_ITEM, Rows, Shop
from afterclick.simulation.visits import LIST_LENGTH, MOST_PAGES, PAGE_TIME, Pages, browse

CANDIDATES = 50

_MOST_VISITS_AT_ONCE = 150
_CONNECTIONS = 4
_EVENTS_PER_BATCH = 500
_RETRY_PAUSES = (0.1, 0.3, 1, 3, 6)  # seconds
# The server works out the trigger and the scenario from the request id.
_EVENT_FIELDS = ["event", "user_id", "item_id", "request_id", "position", "value", "revenue"]

Json = dict[str, Any]


@dataclass
class Tally:
    """What the shoppers of one arm did, counted on their side."""

    user_ids: set[str] = field(default_factory=set)
    requests: int = 0
    impressions: int = 0
    clicks: int = 0
    purchases: int = 0
    revenue: float = 0
    gmv: float = 0

    def add(self, event: Json) -> None:
        self.impressions += event["event"] == "impression"
        self.clicks += event["event"] == "click"
        self.purchases += event["event"] == "purchase"
        self.revenue += event["revenue"] or 0
        self.gmv += event["value"] or 0

    def to_json(self) -> dict[str, float]:
        figures = {"users": len(self.user_ids), **vars(self)}
        return {name: round(value, 2) for name, value in figures.items() if name != "user_ids"}


def send_shoppers(
    shop: Shop,
    client: httpx.Client,
    *,
    requests: int,
    days: float = 7,
    retrieve: bool = False,
    start: int | None = None,
    progress: Progress = silent,
) -> dict[str, Tally]:
    """Make this many rank requests, report what follows, and return the count for each arm.

    On the replay clock the visits are spread over `days` from `start`, by default now; on the wall clock they
    all happen now. The shop sends its own candidates, in order, unless `retrieve` leaves that to the server.
    """
    health = _call(lambda: client.get("/readyz"))
    replay, start = health["clock"] == "replay", start or micros(datetime.fromisoformat(health["now"]))
    # Seeded by the time too: a second run that repeated the first would look like new evidence.
    rng = np.random.default_rng([shop.seed, 3, start])
    visits = min(_MOST_VISITS_AT_ONCE, requests // 30 + 1)
    with ThreadPoolExecutor(_CONNECTIONS) as pool:
        site = _Storefront(shop, client, pool, rng, replay=replay, retrieve=retrieve)
        now = start
        while (done := site.requests) < requests:
            # Visits go in waves that keep in step, because a replay clock never goes back.
            planned = start + int(days * DAY * done / requests)
            now = max(planned, now + MOST_PAGES * PAGE_TIME) if replay else wall_clock()
            for events in browse(shop, rng, np.full(visits, now), site.recommend, requests - done):
                site.report(events)
            progress("Shoppers' requests", site.requests, requests)
    return dict(sorted(site.tallies.items()))


class _Storefront:
    """The shop's side of the two API calls."""

    def __init__(
        self,
        shop: Shop,
        client: httpx.Client,
        pool: ThreadPoolExecutor,
        rng: np.random.Generator,
        *,
        replay: bool,
        retrieve: bool,
    ) -> None:
        self._shop, self._client, self._pool, self._rng = shop, client, pool, rng
        self._replay, self._retrieve = replay, retrieve
        self._item_ids: list[str] = shop.item_ids.to_pylist()
        self._item_rows = {item_id: row for row, item_id in enumerate(self._item_ids)}
        self._tally_of_request: dict[str, Tally] = {}
        self.tallies: dict[str, Tally] = defaultdict(Tally)

    @property
    def requests(self) -> int:
        return sum(tally.requests for tally in self.tallies.values())

    def recommend(self, pages: Pages) -> tuple[pa.Array, Rows]:
        bodies = self._rank_requests(pages)
        replies = list(self._pool.map(lambda body: self._post("/v1/rank", body), bodies))
        lists = np.full((len(replies), LIST_LENGTH), NO_ITEM)
        self._tally_of_request = {}
        for row, (body, reply) in enumerate(zip(bodies, replies, strict=True)):
            lists[row, : len(reply["items"])] = [self._row_of(item["item_id"]) for item in reply["items"]]
            tally = self._tally_of_request[reply["request_id"]] = self.tallies[reply["arm"]]
            tally.requests += 1
            tally.user_ids.add(body["user_id"])
        return pa.array([reply["request_id"] for reply in replies]), lists

    def report(self, table: pa.Table) -> None:
        events = table.select(_EVENT_FIELDS).to_pylist()
        batch_id = uuid.uuid4().hex
        instants = table["timestamp"].cast(pa.int64()).to_pylist()
        for number, (event, instant) in enumerate(zip(events, instants, strict=True)):
            event |= {"event_id": f"{batch_id}-{number}", **self._timestamp(instant)}
            if event["request_id"]:
                self._tally_of_request[event["request_id"]].add(event)
        for first in range(0, len(events), _EVENTS_PER_BATCH):
            self._post("/v1/events", {"events": events[first : first + _EVENTS_PER_BATCH]})

    def _rank_requests(self, pages: Pages) -> list[Json]:
        user_ids, scenarios = self._shop.user_ids.take(pages.users).to_pylist(), pages.scenarios.to_pylist()
        candidates = self._shop.draw_lists(self._rng, pages.triggers, CANDIDATES).tolist()
        bodies = []
        for row, trigger in enumerate(pages.triggers):
            body = {"user_id": user_ids[row], "scenario": scenarios[row], "k": LIST_LENGTH}
            if trigger != NO_ITEM:
                body["trigger_id"] = self._item_ids[trigger]
            if not self._retrieve:
                body["candidates"] = [self._item_ids[item] for item in candidates[row] if item != NO_ITEM]
            bodies.append(body | self._timestamp(pages.times[row]))
        return bodies

    def _timestamp(self, instant: int) -> Json:
        return {"timestamp": iso(instant)} if self._replay else {}

    def _row_of(self, item_id: str) -> int:
        if item_id not in self._item_rows:
            raise InputError(f"The server recommended {item_id!r}, which this simulated shop does not sell.")
        return self._item_rows[item_id]

    def _post(self, path: str, body: Json) -> Json:
        return _call(lambda: self._client.post(path, json=body))


def _call(send: Callable[[], httpx.Response]) -> Json:
    """Wait out a 503, as a real client should. Event ids make it safe to send a batch again."""
    try:
        response = send()
        for pause in _RETRY_PAUSES:
            if response.status_code == httpx.codes.SERVICE_UNAVAILABLE:
                time.sleep(pause)
                response = send()
        reply: Json = response.raise_for_status().json()
    except httpx.HTTPStatusError:
        answer = f"{response.status_code}: {response.text[:300]}"
        raise AfterclickError(f"The server answered {response.request.url.path} with {answer}") from None
    except httpx.TransportError as error:
        raise AfterclickError(f"Cannot reach the server: {error}") from None
    return reply
