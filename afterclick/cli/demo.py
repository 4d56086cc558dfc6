"""Commands that use the simulated shop."""

import os
import shlex
import shutil
import sys
import sysconfig
from itertools import count
from pathlib import Path
from typing import Annotated

import typer

from afterclick.cli.common import AsJson, Home, print_json
from afterclick.errors import InputError
from afterclick.settings import Settings

app = typer.Typer()

_LOG, _LIVE = "Writing a log", "Driving a server"


@app.command()
def demo(
    home: Annotated[
        Path | None,
        typer.Option(
            metavar="DIR",
            help="Where to keep the result: here if it is empty, else in a new folder inside. "
            "Default: AFTERCLICK_HOME, else ./.afterclick/demo.",
        ),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Run the whole loop on a simulated shop: train two models, serve them, and read the A/B test."""
    from rich.console import Console

    from afterclick.cli.demo_story import run_demo

    usual = Settings.from_environment(home)
    folder = _unused_folder(usual.home, inside=not (home or os.environ.get("AFTERCLICK_HOME")))
    # A demo must never deploy to the stores or the cluster that this shell is set up for.
    ignored = [name for name in usual.environment() if os.environ.pop(name, None)]
    # By default a console follows sys.stdout, which a run diverts to its log.
    console = Console(file=sys.stderr if as_json else sys.stdout, highlight=False)
    story = run_demo(Settings.from_environment(folder), console)

    installed = str(Path(sysconfig.get_path("scripts"), "afterclick"))
    program = "afterclick" if shutil.which("afterclick") == installed else installed
    serve = shlex.join([program, "serve", "--home", str(folder), "--clock", "replay"])
    command = " ".join([*(f"{name}=" for name in ignored), serve])
    console.print(
        f"\nNothing is left running. The last run's report is {story.runs[-1].models[0].report}\n"
        f"To see the result in the console, run this and open http://127.0.0.1:8000\n\n  {command}\n",
        markup=False,
        soft_wrap=True,
    )
    if as_json:
        print_json(
            {"simulated": True, "home": str(folder), "console": command} | story.model_dump(mode="json")
        )


@app.command()
def simulate(
    folder: Annotated[Path, typer.Argument(help="Where the shop and its log are kept.")] = Path("shop"),
    requests: Annotated[int, typer.Option(min=1, help="How many lists shoppers are shown.")] = 20_000,
    days: Annotated[
        float, typer.Option(min=0.001, max=365, help="How long that takes, in a log or on a replay clock.")
    ] = 14,
    users: Annotated[int, typer.Option(min=1, rich_help_panel=_LOG)] = 2_000,
    items: Annotated[int, typer.Option(min=2, rich_help_panel=_LOG)] = 600,
    categories: Annotated[int, typer.Option(min=2, rich_help_panel=_LOG)] = 12,
    taste_spread: Annotated[
        float,
        typer.Option(
            min=0,
            max=10,
            help="How much users differ in their taste for similar items.",
            rich_help_panel=_LOG,
        ),
    ] = 1.0,
    seed: Annotated[int, typer.Option(min=0, rich_help_panel=_LOG)] = 0,
    url: Annotated[
        str | None,
        typer.Option(
            help="Send the shoppers of FOLDER to this server, with AFTERCLICK_TOKEN if set. "
            "Their events stay in its log.",
            rich_help_panel=_LIVE,
        ),
    ] = None,
    recall: Annotated[
        bool, typer.Option("--recall", help="Let the server find the candidates.", rich_help_panel=_LIVE)
    ] = False,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Write the log of a simulated shop or, with --url, send its shoppers to a live server."""
    from afterclick.simulation.log import write_log
    from afterclick.simulation.shop import Shop

    if url:
        arms = _drive(folder, url, Settings.from_environment(home).token, requests, days, recall)
        if as_json:
            return print_json({"requests": requests, "arms": arms})
        lines = (
            f"{arm}: " + ", ".join(f"{v:,} {k}" for k, v in tally.items()) for arm, tally in arms.items()
        )
        return typer.echo("\n".join(lines))

    shop = Shop(users=users, items=items, categories=categories, seed=seed, taste_spread=taste_spread)
    config = write_log(shop, folder, requests=requests, days=days)
    if as_json:
        return print_json({"requests": requests, "config": str(config.absolute())})
    return typer.echo(
        f"Wrote {requests:,} simulated requests. Next: afterclick run {shlex.quote(str(config))}"
    )


def _drive(
    folder: Path, url: str, token: str | None, requests: int, days: float, recall: bool
) -> dict[str, dict[str, float]]:
    import httpx

    from afterclick.cli.progress import progress_bars
    from afterclick.simulation.live import send_shoppers
    from afterclick.simulation.log import read_shop

    shop, headers = read_shop(folder), {"Authorization": f"Bearer {token}"} if token else {}
    try:
        client = httpx.Client(base_url=url, headers=headers, timeout=60, trust_env=False)
    except httpx.InvalidURL as error:
        raise InputError(f"--url is not a URL: {error}") from None
    if client.base_url.scheme not in ("http", "https"):
        raise InputError("--url must start with http:// or https://.")
    with client, progress_bars() as progress:
        arms = send_shoppers(shop, client, requests=requests, days=days, retrieve=recall, progress=progress)
    return {arm: tally.to_json() for arm, tally in arms.items()}


def _unused_folder(home: Path, *, inside: bool) -> Path:
    """The demo overwrites nothing, not even an earlier demo."""
    if not inside and not any(home.glob("*")):
        return home
    folders = (home / ("demo" if number == 1 else f"demo-{number}") for number in count(1))
    return next(folder for folder in folders if not folder.exists())
