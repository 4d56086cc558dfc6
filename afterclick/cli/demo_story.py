"""The whole loop on a simulated shop: two models, a holdout, and an A/B test over HTTP."""

from pathlib import Path

from pydantic import BaseModel
from rich.console import Console

from afterclick.cli.progress import progress_bars
from afterclick.config.load import load_config
from afterclick.db.database import open_database
from afterclick.deployment.store import open_deployments
from afterclick.errors import AfterclickError
from afterclick.eventlog.clock import start_clock
from afterclick.experiments.report import experiment_report, holdout_report
from afterclick.experiments.results import Report
from afterclick.pipelines.local import RunResult, run_pipeline
from afterclick.reports.experiment_text import print_report
from afterclick.serving.process import background_server
from afterclick.settings import Settings
from afterclick.simulation.live import send_shoppers
from afterclick.simulation.log import write_log
from afterclick.simulation.shop import Shop

SHOP = Shop(users=3_000, items=400, categories=10)
LOGGED_REQUESTS = 15_000
LIVE_REQUESTS = 8_000
LIVE_DAYS = 14
HOLDOUT, HOLDOUT_SHARE = "baseline", 0.1

# A shop this small needs most of its users in the experiment.
_OVERRIDES = ("train.epochs=3", "deploy.share=0.45")


class Story(BaseModel):
    runs: list[RunResult]
    experiment: Report | None  # None if the gate refused the challenger
    holdout: Report


def run_demo(settings: Settings, console: Console) -> Story:
    """`settings` must name an empty home. The demo stops all that it starts."""

    def announce(step: int, text: str) -> None:
        console.print(f"\n[bold]{step}/6  {text}[/]")

    announce(1, "Simulate a shop")
    config = write_log(SHOP, settings.home / "shop", requests=LOGGED_REQUESTS)
    console.print(
        f"{SHOP.users:,} shoppers, {SHOP.items:,} items and {LOGGED_REQUESTS:,} logged requests. "
        "The shop is simulated, so the figures below say nothing about a real one."
    )

    announce(2, "Train DIN and ship it")
    champion = _train(config, settings, console, "model.name=din")
    if champion.status != "live":
        raise AfterclickError(f"The demo needs a champion. The run's report is {champion.models[0].report}")

    announce(3, "Start a holdout")
    start_clock(open_database(settings), "replay")
    deployments = open_deployments(settings)
    deployments.start_holdout(HOLDOUT, HOLDOUT_SHARE, reason="To measure all that follows against DIN.")
    console.print(f"{HOLDOUT_SHARE:.0%} of users stay on DIN, whatever ships later.")

    announce(4, "Train DUIN + DPSA and put it to the gate")
    challenger = _train(config, settings, console, "model.name=duin", "model.dpsa=true")

    announce(5, f"Serve {LIVE_DAYS} days of simulated shoppers over HTTP")
    with background_server(settings) as server, server.client() as client, progress_bars() as progress:
        arms = send_shoppers(SHOP, client, requests=LIVE_REQUESTS, days=LIVE_DAYS, progress=progress)
    console.print(f"{LIVE_REQUESTS:,} requests led to {sum(arm.clicks for arm in arms.values()):,} clicks.")

    announce(6, "Read the result")
    deployments = open_deployments(settings)  # the server has moved the clock on
    running = deployments.state().experiment
    story = Story(
        runs=[champion, challenger],
        experiment=experiment_report(deployments, running.name) if running else None,
        holdout=holdout_report(deployments, HOLDOUT),
    )
    if story.experiment:
        print_report(story.experiment, console)
    else:
        console.print("There was no A/B test, because the gate refused the challenger.")
    console.print(f"\nHoldout: {story.holdout.verdict}", markup=False)
    return story


def _train(config: Path, settings: Settings, console: Console, *overrides: str) -> RunResult:
    result = run_pipeline(load_config(config, [*_OVERRIDES, *overrides]), settings, console)
    console.print(f"Test AUC {result.models[0].test.auc:.4f}. {result.reason}", markup=False)
    return result
