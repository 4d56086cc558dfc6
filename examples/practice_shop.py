"""An invented shop for the tutorial: its untidy export, and its site's calls to afterclick."""

import math
import random
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx
import typer

app = typer.Typer(help=__doc__, no_args_is_help=True, add_completion=False)

rng = random.Random(1)
USERS = [f"{number:05}" for number in range(600)]
ITEMS = [f"SKU-{number:03}" for number in range(120)]
CATEGORY = {item: rng.choice(["Shoes", "Bags", "Hats", "Coats", "Toys", "Books"]) for item in ITEMS}
APPEAL = {item: rng.gauss(0, 0.7) for item in ITEMS}
PRICE = {item: round(rng.uniform(5, 90), 2) for item in ITEMS}


def reactions(trigger: str, item: str) -> Iterator[str]:
    """What a shopper does with an item that is shown. Those of the trigger's category do best."""
    yield "impression"
    log_odds = APPEAL[item] + 2 * (CATEGORY[item] == CATEGORY[trigger]) - 2.7
    if rng.random() < 1 / (1 + math.exp(-log_odds)):
        yield "click"
        if rng.random() < 0.15:
            yield "purchase"


@app.command()
def export() -> None:
    """Write two weeks of events to export.csv, and the catalogue to products.csv."""
    actions = {"impression": "Shown", "click": "View", "purchase": "Order"}
    lines = ["Shop export, March", "", "Event Time;Action;Customer ID;SKU;List ID;Amount"]
    for visit in range(3000):
        start = datetime(2026, 3, 2, tzinfo=UTC) + timedelta(seconds=400 * visit)
        user, (trigger, *shown) = rng.choice(USERS), rng.sample(ITEMS, 11)
        rows = [(0, "View" if visit % 40 else "Wishlist", trigger, "", "")]
        for item in shown:
            for step, event in enumerate(reactions(trigger, item)):
                amount = euros(PRICE[item]) if event == "purchase" else ""
                rows.append((2 + 30 * step, actions[event], item, f"L{visit}", amount))
        for seconds, action, *rest in rows:
            lines.append(";".join([f"{start + timedelta(seconds=seconds):%d/%m/%Y %T}", action, user, *rest]))
    lines.append("soon;View;00001;SKU-001;;")
    write("export.csv", lines)
    write("products.csv", ["SKU;Category;Price", *(f"{i};{CATEGORY[i]};{euros(PRICE[i])}" for i in ITEMS)])


@app.command()
def visit(url: str, visits: int = 1500) -> None:
    """Do what a site does for each list: ask for a ranking, then report what came of it."""
    with httpx.Client(base_url=url, trust_env=False) as server:
        for _ in range(visits):
            user, (trigger, *candidates) = rng.choice(USERS), rng.sample(ITEMS, 41)
            request = {"user_id": user, "trigger_id": trigger, "candidates": candidates, "k": 5}
            reply = server.post("/v1/rank", json=request).raise_for_status().json()
            events = [
                {"event": event, "user_id": user, "item_id": item, "request_id": reply["request_id"]}
                | ({"value": PRICE[item]} if event == "purchase" else {})
                for item in (ranked["item_id"] for ranked in reply["items"])
                for event in reactions(trigger, item)
            ]
            server.post("/v1/events", json={"events": events}).raise_for_status()
    print(f"Sent {visits:,} visits.")


def euros(amount: float) -> str:
    return f"{amount:.2f} €".replace(".", ",")


def write(name: str, lines: list[str]) -> None:
    with Path(name).open("x", encoding="utf-8") as file:
        file.write("\n".join(lines) + "\n")
    print(f"Wrote {name}.")


if __name__ == "__main__":
    app()
