"""A commented starter config, from the columns of a log."""

import os
from dataclasses import dataclass
from pathlib import Path

import yaml

from afterclick.config.data import EVENT_COLUMNS, ReadingConfig, Source
from afterclick.data.formats import Relation, blaming, open_source
from afterclick.data.reader import find_column, plain_name
from afterclick.data.schema import EVENT_KINDS
from afterclick.data.workspace import Workspace, identifier, open_workspace
from afterclick.errors import InputError

REQUIRED = ("timestamp", "user_id", "item_id")
MAX_EVENT_NAMES = 20

# What exports commonly call each column, likeliest first.
_COLUMN_NAMES = {
    "timestamp": "event_time event_timestamp datetime time ts created_at invoice_date order_date date",
    "event": "event_type event_name action behavior behavior_type interaction_type type",
    "user_id": "user customer_id visitor_id client_id member_id customer uid session_id",
    "item_id": "item product_id sku stock_code article_id product",
    "request_id": "request list_id recommendation_id",
    "trigger_id": "trigger trigger_item trigger_item_id",
    "value": "order_value amount total",
    "position": "rank slot",
    "scenario": "placement",
    "clicked": "click is_click is_clicked clk",
    "category": "category_id product_category",
    "brand": "brand_id",
    "price": "unit_price",
}
_EVENT_NAMES = {
    "impression": "impressions shown exposure",
    "click": "clicks clicked view pv page_view view_item product_view select_item",
    "cart": "add_to_cart basket add_to_basket",
    "purchase": "purchases buy order transaction sale",
}

_ENDING = """\
  # items: items.csv              # item_id, and any of category, brand, price, available
  # users: users.csv              # user_id, and the columns named in features.user_columns
  # time_zone: Europe/Warsaw      # for times without an offset; the default is UTC
  # time_format: "%d/%m/%Y %H:%M" # needed only where a date such as 03/04/2024 is ambiguous

# split: {validation: 1d, test: 1d}  # the default is 80/10/10 of the requests, by time
# model: {name: duin, dpsa: true}
# deploy: {strategy: experiment}     # or replace, or none
"""


@dataclass(frozen=True)
class Starter:
    text: str
    columns: dict[str, str]  # the file's name for each of our columns that was recognised
    to_do: list[str]  # what only the user can settle


def draft_config(path: str, folder: Path) -> Starter:
    """A config for the log at `path`, to be saved in `folder`."""
    with open_workspace() as space:
        files = open_source(
            space, Source(path=path), ReadingConfig(), lambda names: len(_recognise(names)) > 1
        )
        relation = next((file for file in files if file.types), None)
        if relation is None:
            raise InputError(f"{path} is empty.")
        columns = _recognise(list(relation.types))
        kinds = _event_names(space, relation, columns["event"]) if "event" in columns else []

    events = path if "://" in path else os.path.relpath(path, folder)
    lines = [f"# The log's columns: {_yaml(list(relation.types))}", "data:", f"  events: {_yaml(events)}"]
    to_do = [f"Name the {name} column in data.columns." for name in REQUIRED if name not in columns]
    # Item columns are read from the log only when the config names them.
    mapping = [
        f"    {ours}: {_yaml(theirs)}"
        for ours, theirs in columns.items()
        if plain_name(ours) != plain_name(theirs) or ours not in EVENT_COLUMNS
    ]
    lines.append(f"  {'' if mapping else '# '}columns:  # our name: yours")
    lines += mapping + [f"    # {name}: ?  # required" for name in REQUIRED if name not in columns]

    if "event" not in columns and "clicked" not in columns:
        lines.append("  # event: purchase  # the kind of every row, or else name the event column above")
        to_do.append("Set data.event to click, cart or purchase, or name the event column in data.columns.")
    named = {
        kind: [k for k in kinds if find_column(names.split(), [k])] for kind, names in _EVENT_NAMES.items()
    }
    unknown = [kind for kind in kinds if not any(kind in names for names in named.values())]
    if kinds:
        lines.append(f"  {'' if any(named.values()) else '# '}event_names:  # our kind: your names")
        lines += [f"    {kind}: {_yaml(names)}" for kind, names in named.items() if names]
    if unknown:
        lines.append(f"    # ignore: {_yaml(unknown)}  # or list each under one of {', '.join(EVENT_KINDS)}")
        to_do.append(f"Say in data.event_names what these are: {_yaml(unknown)}.")
    return Starter("\n".join([*lines, _ENDING]), columns, to_do)


def _recognise(headers: list[str]) -> dict[str, str]:
    ours = dict.fromkeys([*EVENT_COLUMNS, *_COLUMN_NAMES])
    found = {name: find_column([name, *_COLUMN_NAMES.get(name, "").split()], headers) for name in ours}
    return {name: header for name, header in found.items() if header is not None}


def _event_names(space: Workspace, relation: Relation, header: str) -> list[str]:
    """The commonest values of the event column that are not already ours."""
    with blaming(relation.name):
        rows = space.rows(f"""
            SELECT lower(trim({identifier(header)}::VARCHAR)) FROM {relation.sql}
            GROUP BY 1 ORDER BY count(*) DESC, 1 LIMIT {MAX_EVENT_NAMES}""")
    return [name for (name,) in rows if name and name not in EVENT_KINDS]


def _yaml(value: str | list[str]) -> str:
    """On one line, so that no text from the file can break out of a comment."""
    texts = [value] if isinstance(value, str) else value
    style = None if all(text.isprintable() for text in texts) else '"'
    line = yaml.safe_dump(
        texts, default_flow_style=True, default_style=style, allow_unicode=True, width=10**9
    )
    return line.strip()[1:-1] if isinstance(value, str) else line.strip()
