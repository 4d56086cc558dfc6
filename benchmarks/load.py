"""An HTTP client light enough to share two cores with the server that it measures."""

import asyncio
import time
from collections.abc import Iterator
from dataclasses import dataclass
from selectors import SelectSelector
from urllib.parse import urlsplit

import numpy as np

_HEAD = "POST {0.path} HTTP/1.1\r\nHost: {0.netloc}\r\nContent-Type: application/json\r\n"


@dataclass(frozen=True)
class Load:
    median: float  # milliseconds
    p99: float
    rate: float  # requests a second


def send(
    url: str,
    bodies: Iterator[bytes],
    *,
    seconds: float,
    connections: int,
    gaps: Iterator[float] | None = None,
) -> Load:
    """As fast as the connections allow, or with these gaps between requests, timed from when each was due."""
    # The other selectors wake only on whole milliseconds, which would send requests in bunches.
    with asyncio.Runner(loop_factory=lambda: asyncio.SelectorEventLoop(SelectSelector())) as runner:
        return runner.run(_send(url, bodies, seconds, connections, gaps))


async def _send(
    url: str, bodies: Iterator[bytes], seconds: float, connections: int, gaps: Iterator[float] | None
) -> Load:
    address, times = urlsplit(url), []
    head = _HEAD.format(address).encode()
    streams = [await asyncio.open_connection(address.hostname, address.port) for _ in range(connections)]
    started = due = time.perf_counter()

    async def keep_sending(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        nonlocal due
        for body in bodies:
            due = sent = due + next(gaps) if gaps else time.perf_counter()
            if sent > started + seconds:
                break
            if sent > time.perf_counter():
                await asyncio.sleep(sent - time.perf_counter())
            writer.write(head + b"Content-Length: %d\r\n\r\n" % len(body) + body)
            headers = (await reader.readuntil(b"\r\n\r\n")).lower()
            length = headers.partition(b"content-length:")[2].split()[:1]
            reply = await (reader.readexactly(int(length[0])) if length else reader.readuntil(b"0\r\n\r\n"))
            if not headers.startswith(b"http/1.1 200"):
                raise RuntimeError(f"{url} answered {headers.splitlines()[0]!r}: {reply!r}")
            times.append(1000 * (time.perf_counter() - sent))
        writer.close()

    await asyncio.gather(*(keep_sending(*stream) for stream in streams))
    median, p99 = np.percentile(times, [50, 99])
    return Load(float(median), float(p99), len(times) / (time.perf_counter() - started))
