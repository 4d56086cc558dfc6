"""Commands that show and change the scenarios' rules."""

from pathlib import Path
from typing import Annotated

import typer

from afterclick.cli.common import AsJson, Home, Overrides, print_json, settings_in_use
from afterclick.cli.deployment import BY_COMMAND, Reason

app = typer.Typer()
rules = typer.Typer(help="Filters, boosts and pins by scenario.", no_args_is_help=True)
app.add_typer(rules, name="rules")


@rules.command("set")
def set_rules(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A config, or a YAML file with only `rules`.")],
    reason: Reason = BY_COMMAND,
    overrides: Overrides = None,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Replace all the live rules with those of a file, without retraining."""
    from afterclick.config.load import load_rules
    from afterclick.db.database import open_database
    from afterclick.deployment.store import open_deployments
    from afterclick.online.snapshots import Snapshots
    from afterclick.retrieval.rules.bound import check_rules, idle_pins

    wanted, settings = load_rules(file, overrides), settings_in_use(home)
    snapshots = Snapshots(open_database(settings), settings)
    snapshots.poll([])
    check_rules(wanted, snapshots.catalogue)
    open_deployments(settings).set_rules(wanted, reason)
    for item_id in idle_pins(wanted, snapshots.catalogue):
        typer.echo(f"Warning: {item_id!r} is pinned, but is unavailable or not in the catalogue.", err=True)
    show(home, as_json)


@rules.command()
def show(home: Home = None, as_json: AsJson = False) -> None:
    """Print the live rules, as a file that `rules set` takes."""
    import yaml

    from afterclick.deployment import rules as live_rules
    from afterclick.deployment.store import open_deployments

    content = {"rules": live_rules.as_json(open_deployments(settings_in_use(home)).state().rules)}
    if as_json:
        print_json(content)
    else:
        typer.echo(
            yaml.safe_dump(content, sort_keys=False, allow_unicode=True, default_flow_style=None), nl=False
        )
