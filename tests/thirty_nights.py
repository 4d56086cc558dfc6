"""A month in the life of a simulated shop. `make rehearsal` runs it; `make test` does not.

The server and the runs are in this process. With AFTERCLICK_TEST_REHEARSAL=commands they are the real
`afterclick serve`, `run` and `retrain`, which takes about four times as long.
"""

import json
import os
import subprocess
from collections import Counter, defaultdict
from contextlib import ExitStack

import pandas as pd
import pytest

from afterclick.clock import DAY, HOUR, iso
from afterclick.components.run import KEPT_RUNS, Run
from afterclick.config.load import load_config
from afterclick.deployment.store import open_deployments
from afterclick.errors import InputError
from afterclick.settings import Settings
from afterclick.simulation.live import send_shoppers
from afterclick.simulation.log import START, write_log
from afterclick.simulation.shop import Shop
from tests.support import trained
from tests.support.commands import AFTERCLICK
from tests.support.server import in_process, rank, send, serving, wait_until_followed

SHOP = Shop(users=600, items=120, categories=6)
LOGGED_DAYS, DAILY_REQUESTS = 14, 300
# The bot clicks the item that shoppers like least after its trigger. A middling one moves by chance alone.
BOT, PUSHED = "bot", "i99"
REAL = os.environ.get("AFTERCLICK_TEST_REHEARSAL") == "commands"
COUNTED = ("requests", "impressions", "clicks")


class Month:
    def __init__(self, folder):
        self.config = write_log(
            SHOP, folder / "shop", requests=LOGGED_DAYS * DAILY_REQUESTS, days=LOGGED_DAYS
        )
        self.settings = Settings.from_environment(folder / "home")
        self.counted = defaultdict(Counter)  # by study and arm, on the shop's side
        self.users = defaultdict(set)
        self.refused = 0

    @property
    def state(self):
        return open_deployments(self.settings).state()

    @property
    def live(self):
        return {route.arm: self.state.label(route.version) for route in self.state.routes}

    def command(self, *words):
        line = [AFTERCLICK, *words, "--json"]
        done = subprocess.run(
            line, env=os.environ | self.settings.environment(), capture_output=True, text=True
        )
        if done.returncode == InputError.exit_status:
            raise InputError(done.stderr)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    def train(self, verb, *overrides):
        """The status of each model that it trained."""
        overrides = ["model.name=din", "deploy.share=0.4", "train.epochs=2", "split.window=21d", *overrides]
        if REAL:
            outcome = self.command(verb, str(self.config), *(f"--set={each}" for each in overrides))
        else:
            config = load_config(self.config, overrides)
            outcome = trained.run_steps(config, self.settings, retrain=verb == "retrain").read("outcome")
        print(*(f"    {model['status']}: {model['reason']}" for model in outcome["models"]), sep="\n")
        return [model["status"] for model in outcome["models"]]

    def day(self, client, number):
        start = START + (LOGGED_DAYS + number) * DAY
        tallies = send_shoppers(SHOP, client, requests=DAILY_REQUESTS, days=0.8, start=start)
        for arm, tally in tallies.items():
            self.count(arm, tally.user_ids, **{name: getattr(tally, name) for name in COUNTED})
        if number >= 10:
            self.bot(client, start + 22 * HOUR)

    def bot(self, client, now):
        """It clicks one item in many requests, sends all that twice, and clicks what it was not shown."""
        for turn in range(DAILY_REQUESTS // 2):
            when = iso(now + turn * HOUR // DAILY_REQUESTS)
            reply = rank(client, user_id=BOT, trigger_id="i1", candidates=[PUSHED, "i8"], timestamp=when)
            shared = {"user_id": BOT, "request_id": reply["request_id"], "timestamp": when}
            kinds = [("impression", PUSHED), ("impression", "i8"), ("click", PUSHED), ("click", "i9")]
            send(client, *({"event": kind, "item_id": item, **shared} for kind, item in kinds * 2))
            self.count(reply["arm"], {BOT}, requests=1, impressions=2, clicks=1)

    def count(self, arm, user_ids, **sums):
        places = [("long-term", "holdout" if arm == "holdout" else "others")]
        if arm in ("control", "treatment"):
            places.append((self.state.experiment.name, arm))
        for place in places:
            self.counted[place].update(sums)
            self.users[place] |= user_ids

    def night(self):
        before = self.state.live_versions
        statuses = self.train("retrain")
        after = self.state.live_versions
        self.refused += "refused" in statuses
        assert after == before if "refused" in statuses else not set(before) & set(after)


def place_of_pushed(client):
    """Its mean place among all items, for other shoppers under the bot's trigger."""
    everything = SHOP.item_ids.to_pylist()
    lists = [rank(client, user_id=f"u{user}", trigger_id="i1", candidates=everything) for user in range(10)]
    return lists, sum([item["item_id"] for item in each["items"]].index(PUSHED) + 1 for each in lists) / 10


@pytest.mark.timeout(3600)
def test_thirty_nights(tmp_path, monkeypatch):
    monkeypatch.setattr(trained, "_exported", lambda model, sizes: None)
    month, din = Month(tmp_path), {"champion": "din", "holdout": "din"}
    assert month.train("run") == ["live"]

    with ExitStack() as stack:
        if REAL:
            client = stack.enter_context(stack.enter_context(serving(month.settings)).client())
        else:
            client = stack.enter_context(in_process(month.settings))
        month.command("holdout", "start", "long-term", "--share=0.2")
        places = {}
        for number in range(1, 31):
            print(f"Day {number}: {month.live}")
            wait_until_followed(open_deployments(month.settings))
            month.day(client, number)
            if number in (9, 30):
                lists, places[number] = place_of_pushed(client)
                for user, reply in enumerate(lists):
                    month.count(reply["arm"], {f"u{user}"}, requests=1)
            month.night()
            decide(month, number, din)

    state = month.state
    print(f"Nights with a refusal: {month.refused}. The pushed item's place: {places}")
    assert month.refused <= 2
    assert month.live == din and state.champion == state.holdouts["long-term"].version
    assert state.versions[state.champion].trained_until > START + (LOGGED_DAYS + 28) * DAY
    assert (len(state.experiments), state.experiment, state.queue) == (2, None, [])
    assert places[30] > places[9] / 2
    assert len(Run.newest_first(month.settings)) <= KEPT_RUNS + 1

    for kind, name in [("holdout", "long-term"), *(("experiment", name) for name in state.experiments)]:
        report = month.command(kind, "report", name)
        print(f"{name}: {report['verdict']}")
        for arm, found in report["arms"].items():
            expected = {**month.counted[name, arm], "users": len(month.users[name, arm])}
            assert {key: found[key] for key in expected} == expected
            assert found["users_set_aside"] == (BOT in month.users[name, arm])


def decide(month, number, din):
    """What people do on the morning after this night."""
    if number == 3:
        assert month.train("run", "model.name=duin", "gate.enabled=false") == ["live"]
    elif number == 8:
        month.command("experiment", "stop", month.state.experiment.name)
    elif number == 9:  # a nightly job that nobody turned off
        assert month.train("run", "model.name=duin", "gate.enabled=false") == ["skipped"]
        assert month.live == din
    elif number == 12:
        assert month.train("run", "model.name=wdl", "gate.enabled=false") == ["live"]
    elif number == 20:
        month.command("experiment", "stop", month.state.experiment.name, "--ship")
    elif number == 21:  # the first config is still being run, and its recipe is now only held out
        month.train("run")
        assert month.live == {"champion": "wdl", "holdout": "din"}
    elif number == 23:
        while month.live != din:
            month.command("rollback")
    elif number == 24:
        assert month.train("run", "model.name=wdl", "gate.enabled=false", "deploy.strategy=replace") == [
            "skipped"
        ]
    elif number == 26:
        sample = month.config.with_name("sample.parquet")
        pd.read_parquet(month.config.with_name("events.parquet")).query("user_id < 'u15'").to_parquet(sample)
        with pytest.raises(InputError, match="much less data"):
            month.train("retrain", f"data.events={sample}", "data.server_log=false")
