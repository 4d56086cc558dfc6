"""Makes the folder 0.1.0. It runs only against commit 27836b6, the release, and is kept as a record.

Copy tests/released into a checkout of that commit, and run there:

    python -m tests.released.make_home OUTPUT

Never make the folder again to get a test to pass: users have homes just like it. What it holds:

    home.tar.xz         the home, and the simulated shop's files and config
    answers.json        what the release answered when it opened a copy of that home
    features.npz        feature values by name, and catalogue.parquet, whose rows they refer to
    scores.npz          each model's scores for those values, on PyTorch and on ONNX Runtime
"""

import getpass
import json
import shutil
import socket
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import time
from collections import Counter
from contextlib import closing, contextmanager
from dataclasses import fields, replace
from itertools import count
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq

import afterclick
from afterclick.clock import DAY, HOUR, MINUTE, SECOND, iso
from afterclick.components.run import Run
from afterclick.features.dataset import Dataset
from afterclick.features.names import COUNTS, REQUEST_COUNTS
from afterclick.features.table import Features
from afterclick.serving.process import background_server
from afterclick.settings import Settings
from afterclick.simulation.log import START, read_shop
from afterclick.simulation.shop import NO_ITEM
from afterclick.store.bundle import bundle_location, load_bundle
from tests.released.home import ROOT, STUDIES, post, prometheus_totals, report_totals, unpack

RELEASE = "27836b6"
CONFIG = """\
data:
  events: events.parquet
  items: items.parquet
features:
  refresh: 1h
model:
  name: din
  width: 8
  head_layers: [16, 8]
train:
  epochs: 2
  min_count: 10
gate:
  enabled: false  # on so few requests its verdict would be luck
deploy:
  share: 0.4
attribution:
  window: 3d
  retention: 4d
"""
LOG_DAYS, DAYS_BEFORE, STUDY_DAYS = 5, 2, 6
STUDIES_START = START + (LOG_DAYS + DAYS_BEFORE) * DAY + 2 * HOUR
END = STUDIES_START + STUDY_DAYS * DAY + HOUR  # every event is well before it
ARMS = ("champion", "control", "treatment", "holdout")
SHOWN = 5


def command(root, *words):
    line = [sys.executable, "-m", "afterclick", *words, "--home", "home", "--json"]
    return json.loads(subprocess.check_output(line, cwd=root))


@contextmanager
def serving(root):
    with background_server(Settings.from_environment(root / "home")) as server, server.client() as client:
        yield client


class Shoppers:
    """Equally active users, who report each thing once and click only what they were shown."""

    def __init__(self, shop, client):
        self.shop, self.client, self.rng = shop, client, np.random.default_rng(0)
        self.event_numbers = count()
        self.pages = []  # each with its reply and the events that were sent for it

    def visit_often(self, start, days, visits):
        for now in np.linspace(start, start + days * DAY, visits, endpoint=False, dtype=np.int64).tolist():
            self.visit(int(self.rng.integers(self.shop.users)), now)

    def visit(self, user, now):
        trigger = NO_ITEM
        if self.rng.random() < 0.85:  # the visit begins on an item's page, to which no recommendation led
            trigger = int(self.shop.draw_entries(self.rng, np.array([user]))[0])
            events = [self.event("click", user, trigger, now)]
            if self.rng.random() < 0.05:
                events.append(self.event("purchase", user, trigger, now + SECOND, value=self.price(trigger)))
            post(self.client, "/v1/events", {"events": events})
        for page in range(3):
            clicked = self.view(user, trigger, now + 5 * SECOND + page * MINUTE)
            if not clicked:
                return
            trigger = clicked[-1]

    def view(self, user, trigger, now):
        offered = self.shop.draw_lists(self.rng, np.array([trigger]), 20)[0]
        body = {"user_id": f"u{user}", "k": SHOWN, "timestamp": iso(now), "scenario": "home"}
        body["candidates"] = [f"i{item}" for item in offered if item != NO_ITEM]
        if trigger != NO_ITEM:
            body |= {"trigger_id": f"i{trigger}", "scenario": "product"}
        reply = post(self.client, "/v1/rank", body)
        items = np.array([int(item["item_id"][1:]) for item in reply["items"]])
        chances = self.shop.click_probability(
            *(np.full(len(items), value) for value in (user, trigger)), items, now, np.arange(len(items))
        )
        clicked, events, served = [], [], {"request_id": reply["request_id"]}
        if self.rng.random() < 0.94:  # or else the list was never scrolled to
            clicked = items[self.rng.random(len(items)) < chances].tolist()
            events = [
                self.event("impression", user, item, now + SECOND, position=position, **served)
                for position, item in enumerate(items.tolist())
            ]
        for number, item in enumerate(clicked):
            at, charge = now + (number + 1) * 8 * SECOND, float(self.shop.stock.click_charge[item])
            events.append(self.event("click", user, item, at, revenue=charge, **served))
            interest, origin = self.rng.random(), served if self.rng.random() < 0.5 else {}
            if interest < 0.45:
                events.append(self.event("cart", user, item, at + SECOND, **origin))
            if interest < 0.3:
                value = self.price(item)
                events.append(self.event("purchase", user, item, at + 2 * SECOND, value=value, **origin))
        if events:
            assert post(self.client, "/v1/events", {"events": events})["accepted"] == len(events)
        self.pages.append({"user_id": f"u{user}", "time": now, "reply": reply, "events": events})
        return clicked

    def event(self, kind, user, item, now, **more):
        event = {"event": kind, "user_id": f"u{user}", "item_id": f"i{item}", "timestamp": iso(now), **more}
        return event | ({"event_id": f"e{next(self.event_numbers)}"} if user % 3 else {})

    def price(self, item):
        return round(float(self.shop.stock.price[item]), 2)


def live_through(root):
    """Train, serve and study in root/home. Returns the pages that were served."""
    sizes = ["--requests=400", f"--days={LOG_DAYS}", "--users=150", "--items=60", "--categories=5"]
    command(root, "simulate", "shop", *sizes)
    (root / "shop" / "afterclick.yaml").write_text(CONFIG)
    assert command(root, "run", "shop/afterclick.yaml")["status"] == "live"
    with serving(root) as client:
        shoppers = Shoppers(read_shop(root / "shop"), client)
        shoppers.visit_often(START + LOG_DAYS * DAY + HOUR, DAYS_BEFORE, visits=70)
        command(root, "holdout", "start", STUDIES["holdout"], "--share=0.2")
        assert command(root, "run", "shop/afterclick.yaml", "--set=model.name=default")["status"] == "live"
        shoppers.visit_often(STUDIES_START, STUDY_DAYS, visits=240)
        # This brings a refresh that takes in every event. The next is most of an hour away.
        post(client, "/v1/rank", {"user_id": "u0", "k": SHOWN, "timestamp": iso(END + 10 * MINUTE)})
    with serving(root):  # a server archives when it starts
        while not list(root.glob("home/storage/archive/requests/*.parquet")):
            time.sleep(0.5)
        time.sleep(2)
    return shoppers.pages


def pack(root, output):
    """Less the logs and the locks, and with nothing that names this machine."""
    home = root / "home"
    shutil.rmtree(home / "logs")
    for lock in [*home.glob("*.lock"), *home.glob("*.locks")]:
        shutil.rmtree(lock) if lock.is_dir() else lock.unlink()
    for file in home.glob("*.db"):
        with closing(sqlite3.connect(file)) as database:
            database.execute("VACUUM")
    # Runs are ordered by name, and a new one must come last whatever the date.
    for number, run in enumerate(sorted(home.glob("storage/runs/*")), 1):
        name = f"20250301-00000{number}-000000-0000"
        for record in run.glob("*.json"):
            record.write_text(record.read_text().replace(str(root), ROOT).replace(run.name, name))
        run.rename(run.with_name(name))

    traces = [str(root), sys.prefix, str(Path(afterclick.__file__).parent), f"/{getpass.getuser()}/"]
    traces.append(f'"{socket.gethostname()}-')
    with tarfile.open(output / "home.tar.xz", "w:xz", preset=9) as archive:
        for file in sorted(path for path in root.rglob("*") if path.is_file()):
            content = file.read_bytes()
            assert not any(trace.encode() in content for trace in traces), file
            entry = tarfile.TarInfo(str(file.relative_to(root)))
            entry.size = len(content)
            with file.open("rb") as stream:
                archive.addfile(entry, stream)


def record_scores(root, output):
    settings = Settings.from_environment(root / "home")
    dataset = Dataset.open(Run.newest_first(settings)[0].dataset)
    features = Features.concatenate([shard.features() for shard in dataset.all_shards])
    features = features.take(np.linspace(0, features.requests - 1, 32))
    assert features.new_user.any() and not features.trigger.all()
    assert features.carts.any() and features.purchases.any() and features.relations.any()
    arrays = {field.name: getattr(features, field.name) for field in fields(features)}
    np.savez_compressed(
        output / "features.npz", **arrays, names_of_counts=COUNTS, names_of_request_counts=REQUEST_COUNTS
    )
    pq.write_table(dataset.catalogue().table, output / "catalogue.parquet")

    scores = {}
    for version in ("v1", "v2"):
        ranker = load_bundle(bundle_location(settings, version)).ranker
        assert ranker.exported
        for runtime, onnx in (("pytorch", None), ("onnx", ranker.onnx)):
            scorer = replace(ranker, onnx=onnx).bind(dataset.catalogue())
            each = [scorer.score(features.take([request])).click for request in range(features.requests)]
            scores[f"{version}-{runtime}"] = np.concatenate(each)
    np.savez_compressed(output / "scores.npz", **scores)


def record_answers(root, pages):
    archive = {
        name: pq.read_table(root / "home" / "storage" / "archive" / name).to_pylist()
        for name in ("events", "requests")
    }
    answers = {
        "reports": {
            kind: report_totals(command(root, kind, "report", name)) for kind, name in STUDIES.items()
        },
        "log": describe_log(root, archive),
        "pages": pages_to_continue(pages, {request["request_id"] for request in archive["requests"]}),
    }
    with serving(root) as client:
        answers["prometheus"] = prometheus_totals(client)
        answers["rankings"] = []
        for number, user in enumerate([*(f"u{user}" for user in range(0, 150, 4)), "new", "newer"]):
            body = {"user_id": user, "timestamp": iso(END + 15 * MINUTE + number * SECOND)}
            body["candidates"] = [*(f"i{(number + 7 * step) % 60}" for step in range(7)), "unheard-of"]
            body |= {"trigger_id": f"i{(number + 3) % 60}", "scenario": "product"} if number % 4 else {}
            reply = post(client, "/v1/rank", body)
            assert not reply["degraded"]
            scores = {item["item_id"]: item["score"] for item in reply["items"]}
            answers["rankings"].append({"request": body, "model": reply["model"], "scores": scores})
        answers["arms"] = {}
        for user in [*(f"u{user}" for user in range(400)), "42", "Zoë", "用户", "a b/c", "🛒"]:
            reply = post(client, "/v1/rank", {"user_id": user, "candidates": ["i0"]})
            answers["arms"][user] = f"{reply['arm']} {reply['model']}"
    return answers


def describe_log(root, archive):
    """What the database and the archive hold between them."""
    with closing(sqlite3.connect(root / "home" / "afterclick.db")) as database:
        database.row_factory = sqlite3.Row
        stored = {name: database.execute(f"SELECT * FROM {name}").fetchall() for name in archive}
    in_all = set.intersection(
        *({row["user_id"] for row in rows} for rows in [*archive.values(), *stored.values()])
    )
    user = min(in_all)
    return {
        "events": Counter(row["event"] for row in [*archive["events"], *stored["events"]]),
        "archived": {name: len(rows) for name, rows in archive.items()},
        "user_id": user,
        "of_user": {
            name: sum(row["user_id"] == user for row in [*archive[name], *stored[name]]) for name in archive
        },
    }


def pages_to_continue(pages, archived):
    """For each arm, requests on which a client may yet have something to report."""

    def sent(page, kind):
        return [event for event in page["events"] if event["event"] == kind]

    def is_open(page):
        return sent(page, "click") and not sent(page, "purchase")

    def is_last_click(page):
        item = sent(page, "click")[0]["item_id"]
        later = (
            other for other in pages if other["user_id"] == page["user_id"] and other["time"] > page["time"]
        )
        return not any(click["item_id"] == item for other in later for click in sent(other, "click"))

    kinds = {
        "unseen": lambda page: not page["events"],
        "shown": lambda page: page["events"] and not sent(page, "click") and "event_id" in page["events"][0],
        "shown without event ids": lambda page: (
            page["events"] and not sent(page, "click") and "event_id" not in page["events"][0]
        ),
        "clicked": lambda page: is_open(page) and is_last_click(page) and page["time"] > END - 2.5 * DAY,
        "archived": lambda page: is_open(page) and page["reply"]["request_id"] in archived,
    }
    chosen = {arm: {} for arm in ARMS[1:]}
    for arm, of_arm in chosen.items():
        latest_first = [p for p in pages[::-1] if p["reply"]["arm"] == arm and p["time"] >= STUDIES_START]
        for kind, fits in kinds.items():
            page = next(filter(fits, latest_first))
            item = [*sent(page, "click"), *page["reply"]["items"]][0]["item_id"]
            of_arm[kind] = {
                "user_id": page["user_id"],
                "item_id": item,
                "request_id": page["reply"]["request_id"],
            }
            if kind == "shown":
                of_arm[kind]["event_id"] = page["events"][0]["event_id"]
    return chosen


def record(output, pages):
    with tempfile.TemporaryDirectory() as copy:
        unpack(Path(copy), output)
        record_scores(Path(copy), output)
        answers = record_answers(Path(copy), pages)
    (output / "answers.json").write_text(json.dumps(answers, indent=1) + "\n")


def main(output):
    checkout = Path(afterclick.__file__).parent
    if not subprocess.check_output(["git", "rev-parse", "HEAD"], cwd=checkout, text=True).startswith(RELEASE):
        sys.exit(f"This runs only against commit {RELEASE}.")
    output.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder).resolve()
        pages = live_through(root)
        pack(root, output)
    record(output, pages)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
