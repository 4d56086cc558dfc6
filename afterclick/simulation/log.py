"""The event log that a simulated shop would export, under its own simple ranker."""

import json
from collections.abc import Iterator
from dataclasses import asdict
from datetime import UTC, datetime
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from afterclick.clock import DAY, micros
from afterclick.errors import InputError
from afterclick.simulation.shop import Rows, Shop
from afterclick.simulation.visits import LIST_LENGTH, SIMULATED_EVENTS, Pages, browse

START = micros(datetime(2025, 3, 3, tzinfo=UTC))

_FORMAT = 1
_FILES = ("events.parquet", "items.parquet", "afterclick.yaml")
_MOST_VISITS_AT_ONCE = 20_000

_CONFIG = """\
# A simulated shop, written by `afterclick simulate`.
data:
  events: events.parquet
  items: items.parquet
"""


def simulate_events(shop: Shop, requests: int, days: float = 14) -> Iterator[pa.Table]:
    """The events of exactly this many requests, spread over `days` from START, in no particular order."""
    rng = np.random.default_rng([shop.seed, 2])
    made = 0

    def recommend(pages: Pages) -> tuple[pa.Array, Rows]:
        nonlocal made
        numbers = pa.array(np.arange(made, made + len(pages.users))).cast(pa.string())
        made += len(numbers)
        return pc.binary_join_element_wise("r", numbers, ""), shop.draw_lists(
            rng, pages.triggers, LIST_LENGTH
        )

    while made < requests:
        # A visit averages under two pages. Leaving room for them keeps the last visits as long as the first.
        visits = min(_MOST_VISITS_AT_ONCE, (requests - made) // 2 + 1)
        starts = START + rng.integers(int(days * DAY), size=visits)
        yield from browse(shop, rng, starts, recommend, requests - made)


def write_log(shop: Shop, folder: Path, *, requests: int = 20_000, days: float = 14) -> Path:
    """Write events.parquet, items.parquet, shop.json and afterclick.yaml; return the path of the last."""
    if folder.is_file():
        raise InputError(f"{folder} is a file, and the shop needs a folder.")
    if not (folder / "shop.json").exists() and any((folder / name).exists() for name in _FILES):
        raise InputError(f"{folder} holds a log that is not simulated. Name another folder.")
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "shop.json").write_text(json.dumps({"format": _FORMAT, "shop": asdict(shop)}, indent=1))
    with pq.ParquetWriter(folder / "events.parquet", SIMULATED_EVENTS) as writer:
        for events in simulate_events(shop, requests, days):
            writer.write_table(events)
    pq.write_table(shop.catalogue(), folder / "items.parquet")
    config = folder / "afterclick.yaml"
    config.write_text(_CONFIG)
    return config


def read_shop(folder: Path) -> Shop:
    """The shop whose log is in this folder."""
    path = folder / "shop.json"
    try:
        saved = json.loads(path.read_text())
        if saved["format"] != _FORMAT:
            raise InputError(f"{path} has format {saved['format']}, and this afterclick reads {_FORMAT}.")
        return Shop(**saved["shop"])
    except (OSError, ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"No simulated shop in {path}. `afterclick simulate {folder}` writes one."
        ) from error
