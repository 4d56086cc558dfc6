"""The command that starts the API."""

import signal
import sys
import threading
from contextlib import redirect_stdout, suppress
from typing import Annotated, Literal

import typer

from afterclick.cli.common import AsJson, Home, print_json

app = typer.Typer()


@app.command()
def serve(
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8000,
    host: Annotated[
        str, typer.Option(help="Any but a loopback address needs AFTERCLICK_TOKEN.")
    ] = "127.0.0.1",
    replicas: Annotated[int, typer.Option(min=1, help="Processes that rank; each uses one core.")] = 1,
    clock: Annotated[
        Literal["wall", "replay"],
        typer.Option(help="replay starts at the end of the log, for old data and rehearsals."),
    ] = "wall",
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Serve the ranking API, the console and the metrics, until Ctrl-C or SIGTERM."""
    from afterclick.db.database import open_database
    from afterclick.deployment.status import read_status
    from afterclick.deployment.store import open_deployments
    from afterclick.eventlog.clock import start_clock
    from afterclick.serving.access import check_exposure
    from afterclick.serving.launch import free_port, running_server
    from afterclick.settings import Settings

    settings = Settings.from_environment(home)
    check_exposure(host, settings)
    port = free_port(host, port)  # before the clock is set, which a server on that port would share
    start_clock(open_database(settings), clock)

    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, signal.default_int_handler)
    output = sys.stdout
    with (
        suppress(KeyboardInterrupt),
        redirect_stdout(sys.stderr),  # what replicas print
        running_server(settings, host=host, port=port, replicas=replicas, clock=clock) as url,
    ):
        status = read_status(open_deployments(settings))
        champion, warnings = status["champion"], status["warnings"]
        if champion is None:
            warnings.append("No model is live yet. Ranking starts once 'afterclick run' deploys one.")
        for warning in warnings:
            typer.echo(f"Warning: {warning}", err=True)
        with redirect_stdout(output):
            if as_json:
                print_json({"url": url, "champion": champion, "clock": clock, "warnings": warnings})
            else:
                typer.echo(f"Serving {champion or 'no model'} at {url} (API reference: {url}/docs).")
        threading.Event().wait()
