"""The command that makes lists in bulk."""

import json
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

import typer

from afterclick.cli.common import AsJson, Home, Overrides, print_json, settings_in_use
from afterclick.errors import InputError

app = typer.Typer()


@app.command()
def recommend(
    output: Annotated[
        str, typer.Option("--output", "-o", metavar="FILE", help="Where to write: a .parquet or .csv file.")
    ],
    users: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table with user_id, and optionally customer_id and trigger_id."),
    ] = None,
    items: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A table with item_id. Each is the trigger of a new visitor."),
    ] = None,
    k: Annotated[int | None, typer.Option("--k", "-k", help="Items in each list. Default: 20.")] = None,
    scenario: Annotated[str | None, typer.Option(help="The scenario, whose rules apply.")] = None,
    request: Annotated[
        str, typer.Option(metavar="JSON", help="Other fields of a rank request, such as filter and fields.")
    ] = "{}",
    at: Annotated[
        str | None,
        typer.Option(metavar="TIME", help="For an old log: a time such as 2024-05-18T12:00Z. Default: now."),
    ] = None,
    overrides: Overrides = None,
    home: Home = None,
    as_json: AsJson = False,
) -> None:
    """Write what the live models recommend to many users, or beside many items. No server is needed."""
    if (users is None) == (items is None):
        raise InputError("Give either --users or --items.")
    options = {"k": k, "scenario": scenario, "timestamp": at}
    fields = _json_object(request) | {name: value for name, value in options.items() if value is not None}

    from afterclick.cli.progress import progress_bars
    from afterclick.config.load import override, parse_config
    from afterclick.data.id_tables import read_ids
    from afterclick.data.table_files import check_suffix, write_table
    from afterclick.storage import Location

    settings, file, source = settings_in_use(home), Location(output), str(users or items)
    check_suffix(file)
    if file.is_local and Path(output).resolve() == Path(source).resolve():
        raise InputError(f"The output would replace {source}. Give it another name.")
    table = "users" if users else "items"
    content = {"data": {"events": source, table: source}}
    for setting in overrides or ():
        override(content, setting)
    asked = read_ids(parse_config(content, name="--set").data, table)

    from afterclick.serving.bulk import BulkRanker, bulk_request  # late: it takes seconds to load

    with closing(BulkRanker(settings, bulk_request(fields))) as ranker, progress_bars() as progress:
        try:
            rows = write_table(ranker.lists(asked, progress), file)
        except OSError as error:
            raise InputError(f"Cannot write {output}: {error}.") from error
    if as_json:
        print_json({"output": output, "asked": len(asked), "rows": rows})
    else:
        typer.echo(f"Rows read from {source}: {len(asked):,}. Recommendations written to {output}: {rows:,}.")


def _json_object(text: str) -> dict[str, Any]:
    try:
        if isinstance(fields := json.loads(text), dict):
            return fields
    except (ValueError, RecursionError) as error:
        raise InputError(f"--request is not JSON: {error}.") from None
    raise InputError('--request takes a JSON object, such as \'{"filter": {"brand": "acme"}}\'.')
