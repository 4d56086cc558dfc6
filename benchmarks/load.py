"""An HTTP client light enough to share two cores with the server that it measures."""

import asyncio
import random
import time
from collections.abc import Iterator
from dataclasses import dataclass
from urllib.parse import urlsplit

import numpy as np
import uvloop

_HEAD = "POST {0.path} HTTP/1.1\r\nHost: {0.netloc}\r\nContent-Type: application/json\r\n"


@dataclass(frozen=True)
class Load:
    median: float  # milliseconds
    p99: float
    rate: float  # requests a second


def send(
    url: str, bodies: Iterator[bytes], *, seconds: float, connections: int, rate: float | None = None
) -> Load:
    """As fast as the connections allow, or at Poisson arrivals, timed from when each was due."""
    return uvloop.run(_send(url, bodies, seconds, connections, rate))


async def _send(
    url: str, bodies: Iterator[bytes], seconds: float, connections: int, rate: float | None
) -> Load:
    address, times = urlsplit(url), []
    head = _HEAD.format(address).encode()
    started = due = time.perf_counter()
    arrivals = random.Random(0)

    async def keep_sending() -> None:
        nonlocal due
        reader, writer = await asyncio.open_connection(address.hostname, address.port)
        for body in bodies:
            due = sent = due + arrivals.expovariate(rate) if rate else time.perf_counter()
            if sent > started + seconds:
                break
            if sent > time.perf_counter():
                await asyncio.sleep(sent - time.perf_counter())
                sent = time.perf_counter()  # the timer's lateness is ours, not the server's
            writer.write(head + b"Content-Length: %d\r\n\r\n" % len(body) + body)
            headers = (await reader.readuntil(b"\r\n\r\n")).lower()
            length = headers.partition(b"content-length:")[2].split()[:1]
            reply = await (reader.readexactly(int(length[0])) if length else reader.readuntil(b"0\r\n\r\n"))
            if not headers.startswith(b"http/1.1 200"):
                raise RuntimeError(f"{url} answered {headers.splitlines()[0]!r}: {reply!r}")
            times.append(1000 * (time.perf_counter() - sent))
        writer.close()

    await asyncio.gather(*(keep_sending() for _ in range(connections)))
    median, p99 = np.percentile(times, [50, 99])
    return Load(median, p99, len(times) / (time.perf_counter() - started))
