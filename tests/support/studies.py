"""Deployments without models, and shoppers whose events go into the real log."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

import numpy as np
from rich.console import Console

from afterclick.clock import DAY, SECOND
from afterclick.config.deploy import DeployConfig
from afterclick.db.database import open_database, writing
from afterclick.deployment.state import Outcome, Version
from afterclick.deployment.store import Deployments
from afterclick.eventlog.clock import SharedClock
from afterclick.eventlog.events import EventLog, Incoming
from afterclick.eventlog.request_ids import RequestSigner, Served
from afterclick.eventlog.requests import RequestRecorder
from afterclick.eventlog.rollups import Rollups
from afterclick.experiments.assignment import assign
from afterclick.features.spec import FeatureSpec
from afterclick.reports.experiment_text import print_report
from afterclick.settings import Settings

START = 20_000 * DAY


def record(deployments: Deployments, recipe: str, *, passed: bool = True, run: str | None = None) -> str:
    version = Version(
        name=deployments.reserve_version(),
        recipe=recipe,
        label=recipe,
        run=run,
        spec=FeatureSpec(),
        trained_until=START,
        passed=passed,
        compared_with=deployments.state().incumbent(recipe),
        reasons=[] if passed else ["AUC is too low."],
        metrics={"auc": 0.71 if passed else 0.5},
    )
    deployments.record(version)
    return version.name


def ship(deployments: Deployments, recipe: str, **config: object) -> Outcome:
    """What the pipeline does with a model that passes the gate."""
    return deploy(deployments, record(deployments, recipe), **config)


def deploy(deployments: Deployments, version: str, **config: object) -> Outcome:
    return deployments.deploy({version: DeployConfig.model_validate(config)})[version]


@dataclass
class Visit:
    shop: "LoggedShop"
    user_id: str
    request_id: str
    version: str
    arm: str

    def send(self, event: str, item_id: str, **fields: object) -> None:
        self.shop.send(Incoming(event, self.user_id, item_id, request_id=self.request_id, **fields))


@dataclass
class LoggedShop:
    """Routes and logs as a replica does, on a clock that we move. An id's first letter is its category."""

    settings: Settings
    now: int = START
    sent: dict[str, Counter[str]] = field(
        default_factory=lambda: defaultdict(Counter)
    )  # by `browse`, per arm

    def __post_init__(self) -> None:
        engine = open_database(self.settings)
        clock = SharedClock(engine, lambda: self.now)
        self.deployments = Deployments(engine, clock)
        self._log = EventLog(engine, clock, lambda item_ids: [item_id[0] for item_id in item_ids])
        self._signer, self._recorder = RequestSigner(engine), RequestRecorder(engine)
        self._events: list[Incoming] = []
        self._random = np.random.default_rng(0)
        self.follow()

    def follow(self) -> None:
        self.state = self.deployments.state()

    def visit(self, user_id: str, trigger_id: str | None = "a0", scenario: str | None = None) -> Visit:
        version, arm, experiment, holdout, period = assign(self.state, user_id)
        served = Served(
            user_id, self.now, version, arm, experiment, holdout, period, trigger_id, True, scenario
        )
        request_id = self._signer.sign(served)
        self._recorder.add(request_id, served, [])
        return Visit(self, user_id, request_id, version, arm)

    def send(self, event: Incoming) -> None:
        self._events.append(event)

    def flush(self) -> None:
        self._recorder.flush()
        self._log.append(self._events)
        self._events.clear()
        self.now += SECOND

    def add_sums(self, sums: dict[str, dict[str, float]], scenario: str | None = None) -> None:
        """What these users' events would add up to, for more events than a test has time to send."""
        rollups = Rollups()
        for user_id, of_user in sums.items():
            version, arm, experiment, holdout, period = assign(self.state, user_id)
            served = Served(user_id, self.now, version, arm, experiment, holdout, period, scenario=scenario)
            rollups.add(served, {"requests": 1, **of_user})
        with writing(self.deployments.engine) as connection:
            rollups.write(connection)

    def browse(self, users: int, ctr: dict[str, float], days: int = 1) -> None:
        """Every user comes once a day, and clicks at the rate of the version that serves them."""
        self.follow()
        for _ in range(days):
            for user in range(users):
                visit = self.visit(f"u{user}", scenario=("product", "cart")[user % 3 == 0])
                sent = self.sent[visit.arm]
                for item_id in ("a1", "a2", "b1", "c1"):
                    visit.send("impression", item_id)
                    sent.update(impressions=1)
                    if self._random.random() < ctr[visit.version]:
                        visit.send("click", item_id, revenue=0.25)
                        sent.update(clicks=1, revenue=0.25)
                        if self._random.random() < 0.3:
                            value = int(self._random.integers(5, 50))
                            self.send(Incoming("purchase", visit.user_id, item_id, value=value))
                            sent.update(purchases=1, gmv=value)
            self.flush()
            self.now += DAY


def with_experiment(settings, **options):
    shop = LoggedShop(settings)
    ship(shop.deployments, "din")
    shop.deployments.start_experiment("e", [record(shop.deployments, "duin")], 0.5, **options)
    shop.follow()
    return shop


def users_in(shop, arm):
    return (f"u{number}" for number in range(10_000) if assign(shop.state, f"u{number}").arm == arm)


def shoppers(users, seed):
    """Sums for `add_sums`, of users who keep their own click rates from one seed to the next."""
    random, rates = np.random.default_rng(seed), np.random.default_rng(0).beta(4, 36, users)
    impressions = 10 * random.integers(1, 5, users)
    clicks = random.binomial(impressions, rates)
    purchases = random.binomial(clicks, 0.2)
    sums = {
        "impressions": impressions,
        "clicks": clicks,
        "purchases": purchases,
        "revenue": 0.25 * clicks,
        "gmv": purchases * random.lognormal(3, 0.5, users),
    }
    return {f"u{user}": {name: sums[name][user].item() for name in sums} for user in range(users)}


def as_text(report):
    console = Console(width=200)
    with console.capture() as captured:
        print_report(report, console)
    return captured.get()
