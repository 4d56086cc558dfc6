"""Commands that show and change what is live."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from afterclick.cli.common import AsJson, Home, print_json, settings_in_use
from afterclick.config.metric import MIN_DAYS, PrimaryMetric
from afterclick.errors import InputError
from afterclick.settings import Settings

if TYPE_CHECKING:
    from afterclick.deployment.store import Deployments
    from afterclick.experiments.results import Report

app = typer.Typer()
experiment = typer.Typer(help="Test models against the champion.", no_args_is_help=True)
holdout = typer.Typer(
    help="Keep some users on one recipe, to measure all that ships later.", no_args_is_help=True
)
app.add_typer(experiment, name="experiment")
app.add_typer(holdout, name="holdout")

Name = Annotated[str, typer.Argument(metavar="NAME")]
Reason = Annotated[str, typer.Option(help="Why. It is kept in the change log.")]
ArmShare = Annotated[float, typer.Option(help="The share of users in each arm, such as 0.1.")]
Metric = Annotated[PrimaryMetric, typer.Option(help="The primary metric. It cannot be changed later.")]
MinDays = Annotated[
    float,
    typer.Option(help="The fewest days before a verdict in favour. Harm is called at once."),
]

BY_COMMAND = "From the command line."


@app.command()
def status(home: Home = None, as_json: AsJson = False) -> None:
    """Show what is live, the model versions and the latest changes."""
    _print_status(_open(home), as_json, in_full=True)


@app.command()
def promote(
    version: Annotated[
        str, typer.Argument(metavar="VERSION", help="Such as v3, or passthrough to keep the caller's order.")
    ],
    reason: Reason = BY_COMMAND,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Make a version champion."""
    from afterclick.deployment.state import PASSTHROUGH

    _open(home, create=version == PASSTHROUGH)  # the one version that needs no run before it
    deployments = _put_live(home, [version], lambda each: each.promote(version, reason))
    _print_status(deployments, as_json)


@app.command()
def rollback(reason: Reason = BY_COMMAND, home: Home = None, as_json: AsJson = False) -> None:
    """Go back one champion. This also ends a running experiment and empties the queue."""
    deployments = _open(home)
    deployments.rollback(reason)
    _print_status(deployments, as_json)


@experiment.command("start")
def start_experiment(
    name: Name,
    treatment: Annotated[list[str], typer.Option(metavar="VERSION", help="Repeat it for more treatments.")],
    share: ArmShare = 0.1,
    metric: Metric = "ctr",
    min_days: MinDays = MIN_DAYS,
    auto_stop: Annotated[
        bool, typer.Option("--auto-stop", help="Let the server end it if a treatment is clearly harmful.")
    ] = False,
    reason: Reason = BY_COMMAND,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Start an experiment, with the champion as control."""
    deployments = _put_live(
        home,
        treatment,
        lambda each: each.start_experiment(
            name, treatment, share, metric=metric, min_days=min_days, auto_stop=auto_stop, reason=reason
        ),
    )
    _print_status(deployments, as_json)


@experiment.command("ramp")
def ramp_experiment(
    name: Name, share: ArmShare, reason: Reason = BY_COMMAND, home: Home = None, as_json: AsJson = False
) -> None:
    """Change the share of every arm. Nobody moves between arms."""
    deployments = _open(home)
    deployments.ramp_experiment(name, share, reason)
    _print_status(deployments, as_json)


@experiment.command("stop")
def stop_experiment(
    name: Name,
    ship: Annotated[bool, typer.Option("--ship", help="Make the treatment champion.")] = False,
    arm: Annotated[str | None, typer.Option(help="Which of several to ship, such as treatment-2.")] = None,
    reason: Reason = BY_COMMAND,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """End an experiment. The next one in the queue then starts."""
    deployments = _open(home)
    _, *treatments = deployments.state().experiment_named(name).arms
    if arm and not ship:
        raise InputError("--arm says which treatment to ship, so it needs --ship.")
    if ship and not arm and len(treatments) > 1:
        raise InputError(f"Say which treatment to ship with --arm: {', '.join(treatments)}.")
    deployments.stop_experiment(name, ship=(arm or treatments[0]) if ship else None, reason=reason)
    _print_status(deployments, as_json)


@experiment.command("report")
def report_experiment(name: Name, home: Home = None, as_json: AsJson = False) -> None:
    """Compare the arms and give a verdict. It is safe to look every day."""
    from afterclick.experiments.report import experiment_report

    _print_report(experiment_report(_open(home), name), as_json)


@holdout.command("start")
def start_holdout(
    name: Name,
    share: Annotated[float, typer.Option(help="The share of all users to hold out.")] = 0.05,
    version: Annotated[
        str | None, typer.Option(help="Whose recipe they keep. Default: the champion's.")
    ] = None,
    metric: Metric = "ctr",
    min_days: MinDays = MIN_DAYS,
    reason: Reason = BY_COMMAND,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Start a holdout. Its users get retrains of their recipe, and join no experiment."""
    deployments = _put_live(
        home,
        [version] if version else [],
        lambda each: each.start_holdout(
            name, share, version=version, metric=metric, min_days=min_days, reason=reason
        ),
    )
    _print_status(deployments, as_json)


@holdout.command("stop")
def stop_holdout(name: Name, reason: Reason = BY_COMMAND, home: Home = None, as_json: AsJson = False) -> None:
    """End a holdout, and release its users."""
    deployments = _open(home)
    deployments.stop_holdout(name, reason)
    _print_status(deployments, as_json)


@holdout.command("report")
def report_holdout(name: Name, home: Home = None, as_json: AsJson = False) -> None:
    """Compare all other users with the holdout, week by week."""
    from afterclick.experiments.report import holdout_report

    _print_report(holdout_report(_open(home), name), as_json)


def _open(home: Path | None, *, create: bool = False) -> "Deployments":
    from afterclick.deployment.store import open_deployments

    return open_deployments(Settings.from_environment(home) if create else settings_in_use(home))


def _put_live(
    home: Path | None, versions: list[str], change: Callable[["Deployments"], None]
) -> "Deployments":
    """Make a change that gives these versions users, once their features are online."""
    from afterclick.components.live_data import bring_online

    deployments = _open(home)
    change(deployments.dry_run())
    bring_online(settings_in_use(home), versions)
    change(deployments)
    return deployments


def _print_status(deployments: "Deployments", as_json: bool, *, in_full: bool = False) -> None:
    from rich.console import Console

    from afterclick.deployment.status import read_status
    from afterclick.reports.status_text import print_status, print_traffic

    current = read_status(deployments)
    if as_json:
        print_json(current)
    else:
        (print_status if in_full else print_traffic)(current, Console())


def _print_report(report: "Report", as_json: bool) -> None:
    from rich.console import Console

    from afterclick.reports.experiment_text import print_report

    if as_json:
        print_json(report.model_dump())
    else:
        print_report(report, Console())
