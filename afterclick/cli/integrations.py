"""Commands that bring events in from Kafka, and give the event log to a warehouse."""

import json
import logging
import signal
from pathlib import Path
from typing import Annotated

import typer

from afterclick.cli.common import AsJson, Home, Overrides, print_json, settings_in_use
from afterclick.settings import Settings

app = typer.Typer()


@app.command()
def ingest(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="kafka://HOST:PORT/TOPIC")],
    config: Annotated[
        Path | None,
        typer.Option("--config", metavar="CONFIG", help="Read each message as this config reads a row."),
    ] = None,
    properties: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="librdkafka's settings as name=value lines, for SASL and TLS."),
    ] = None,
    group: Annotated[
        str | None, typer.Option(metavar="NAME", help="The consumer group. Default: one for this database.")
    ] = None,
    until_end: Annotated[bool, typer.Option("--until-end", help="Stop at the end of the topic.")] = False,
    overrides: Overrides = None,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Read events from Kafka into the event log, until Ctrl-C or SIGTERM."""
    signals: list[int] = []
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda number, _: signals.append(number))

    from afterclick.config.load import load_config, override, parse_config
    from afterclick.integrations.kafka import parse_address, read_properties

    address = parse_address(source)
    client = (read_properties(properties) if properties else {}) | ({"group.id": group} if group else {})
    if config:
        reading = load_config(config, overrides).data
    else:
        content = {"data": {"events": source}}
        for setting in overrides or ():
            override(content, setting)
        reading = parse_config(content, name="--set").data

    from afterclick.integrations.consume import consume, describe

    _log_to_terminal()
    settings = Settings.from_environment(home)
    counts = consume(
        settings, address, reading, client, until_end=until_end, is_stopped=lambda: bool(signals)
    )
    if as_json:
        print_json(counts)
    else:
        typer.echo(describe(counts))


def _log_to_terminal() -> None:
    logger = logging.getLogger("afterclick")
    logger.addHandler(logging.StreamHandler())
    logger.setLevel(logging.INFO)
    logger.propagate = False  # Feast sets up the root logger as well


@app.command()
def rejects(
    limit: Annotated[int, typer.Option(min=0, max=10_000, help="How many of the latest to show.")] = 20,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """List the messages that `ingest` set aside, with their reasons."""
    from afterclick.db.database import open_database
    from afterclick.eventlog.rejects import read_rejects

    reasons, latest = read_rejects(open_database(settings_in_use(home)), limit)
    if as_json:
        print_json({"reasons": reasons, "messages": latest})
        return
    typer.echo(f"Messages set aside: {sum(reasons.values()):,}.")
    for reason, count in reasons.items():
        typer.echo(f"{count:>7,}  {_printable(reason)}")
    for row in latest:
        typer.echo(
            f"\n{row['rejected_at']} {row['topic']}, partition {row['partition']}, offset {row['offset']}"
        )
        typer.echo(f"  {_printable(row['reason'])}\n  {_printable(row['content'] or '(not kept)')}")


def _printable(text: str) -> str:
    """A message must not send commands to the terminal."""
    return "".join(char if char.isprintable() else json.dumps(char)[1:-1] for char in text)


@app.command()
def export_log(
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FOLDER", help="A folder, or a URL such as s3://bucket.")
    ],
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Add the events and requests that a warehouse's folder lacks, as Parquet."""
    settings = settings_in_use(home)
    from afterclick.integrations import warehouse
    from afterclick.storage import Location

    counts = warehouse.export_log(settings, Location(output))
    if as_json:
        print_json(counts)
    else:
        added = ", ".join(f"{counts[name]:,} {name}" for name in warehouse.TABLES)
        typer.echo(f"Export {counts['export']} added {added}.")
