"""Write the choices as a commented config."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from afterclick.config.data import QUESTION
from afterclick.config.load import override, parse_config
from afterclick.data.columns import EVENT_COLUMNS
from afterclick.data.event_kinds import EVENT_KINDS
from afterclick.data.read.listing import BOOKKEEPING
from afterclick.data.read.names import listed, plain_name
from afterclick.data.starter.amounts import choose_amounts
from afterclick.data.starter.columns import Choices, choose_columns, list_separator
from afterclick.data.starter.kinds import Meaning, choose_kinds, is_plain
from afterclick.data.starter.sample import Choice, Sample
from afterclick.data.workspace import open_workspace
from afterclick.errors import InputError

_HINTS = {
    "items": "items.csv  # item_id, and any of category, brand, price, available, title",
    "users": "users.csv  # user_id, and the columns named in features.user_columns",
    "time_zone": "Europe/Warsaw  # for times without an offset; the default is UTC",
    "time_format": '"%d/%m/%Y %H:%M"  # needed only where a date such as 03/04/2024 is ambiguous',
}
_SECTION_HINTS = {
    "split": "{validation: 1d, test: 1d}  # the default is 80/10/10 of the requests, by time",
    "model": "{name: duin, dpsa: true}",
    "deploy": "{strategy: experiment}  # or replace, or none",
}


@dataclass(frozen=True)
class Starter:
    text: str
    columns: dict[str, str | list[str]]  # the file's name for each of our columns that was recognised
    reasons: list[str]  # for the choices that a name alone did not settle
    to_do: list[str]  # the questions that must be answered before the config can be used


def draft_config(path: str, folder: Path, overrides: Iterable[str] = ()) -> Starter:
    """A config for the log at `path`, to be saved in `folder`. The overrides are written into it."""
    content: dict[str, Any] = {"data": {"events": path if "://" in path else os.path.relpath(path, folder)}}
    for setting in overrides:
        override(content, setting)
    data = parse_config(content, folder=folder, name="--set").data
    with open_workspace(data.time_zone) as space:
        sample = Sample(space, data)
        if not sample.headers:
            raise InputError(f"{path} is empty.")
        chosen = choose_columns(sample)
        kinds = {} if data.events[0].event else choose_kinds(sample, chosen)
        chosen = choose_amounts(sample, chosen, kinds) | chosen
        separator = list_separator(sample, chosen) if data.list_separator is None else None
    chosen = {ours: chosen[ours] for ours in dict.fromkeys([*EVENT_COLUMNS, *chosen]) if ours in chosen}

    settings = {
        key: value for key, value in content.pop("data").items() if key not in ("columns", "event_names")
    }
    reasons = [
        f"{ours}: {_names(c)}, because {c.reason}."
        for ours, c in chosen.items()
        if c.reason and not c.is_question
    ]
    reasons += [
        f"{name}: {m.kind}, because {m.reason}."
        for name, m in kinds.items()
        if m.reason and m.kind != QUESTION
    ]
    to_do = [f"data.columns.{ours}: {choice.reason}" for ours, choice in chosen.items() if choice.is_question]
    if separator:
        settings["list_separator"] = separator[0]
        reasons.append(f"list_separator: {separator[0]!r}, because {separator[1][:60]!r} joins known items.")
    if not (kinds or data.event or data.events[0].event or {"event", "clicked"} & set(chosen)):
        question = (
            "What is each row: a click, a cart or a purchase? Or name the event column in data.columns."
        )
        settings["event"] = f"{QUESTION} {question}"
        to_do.append(f"data.event: {question}")
    if unknown := [name for name, meaning in kinds.items() if meaning.kind == QUESTION]:
        hints = "".join(f" {kinds[name].reason}." for name in unknown if kinds[name].reason)
        to_do.append(
            f"data.event_names: List each of {listed(unknown)} under a kind, or under ignore.{hints}"
        )
    reasons += [
        f"{file} is not read: it {why}." for file, why in sample.skipped.items() if why != BOOKKEEPING
    ]

    for kind, names in data.event_names.items():
        kinds |= {name: Meaning(kind) for name in names if name.strip().lower() not in kinds}
    lines = [
        _comment(f"The log's columns: {listed(list(sample.headers))}"),
        "data:",
        *(f"  {_yaml(key)}: {_yaml(value)}" for key, value in settings.items()),
        *_block("columns", "our name: yours", _column_lines(chosen)),
        *_block("event_names", "our kind: your names", _kind_lines(kinds)),
        *(f"  # {key}: {hint}" for key, hint in _HINTS.items() if key not in settings),
        "",
        *(f"{_yaml(key)}: {_yaml(value)}" for key, value in content.items()),
        *(f"# {key}: {hint}" for key, hint in _SECTION_HINTS.items() if key not in content),
    ]
    columns = {ours: _one_or_list(c) for ours, c in chosen.items() if c.headers and not c.is_question}
    return Starter(
        "\n".join(lines) + "\n", columns, list(map(_printable, reasons)), list(map(_printable, to_do))
    )


def _block(key: str, hint: str, lines: Iterable[str]) -> list[str]:
    indented = [f"    {line}" for line in lines]
    return [f"  {'' if indented else '# '}{key}:  # {hint}", *indented]


def _column_lines(chosen: Choices) -> Iterator[str]:
    for ours, choice in chosen.items():
        if choice.is_question:
            yield f"{ours}: {_yaml(f'{QUESTION} {choice.reason}')}"
        elif (
            choice.reason
            or ours not in EVENT_COLUMNS
            or EVENT_COLUMNS[ours].only_mapped
            or any("." in header for header in choice.headers)
            or list(map(plain_name, choice.headers)) != [plain_name(ours)]
        ):
            value = _yaml(_one_or_list(choice) if choice.headers else None)
            yield f"{_yaml(ours)}: {value}  {_comment(choice.reason)}".rstrip()


def _kind_lines(kinds: dict[str, Meaning]) -> Iterator[str]:
    for kind in (*EVENT_KINDS, "ignore", QUESTION):
        own = {name: m for name, m in kinds.items() if m.kind == kind and not is_plain(name, m)}
        reasons = [meaning.reason for meaning in own.values() if meaning.reason]
        if kind == QUESTION:
            reasons.insert(0, f"list each under one of {', '.join(EVENT_KINDS)} or ignore")
        if own:
            yield f"{_yaml(kind)}: {_yaml(list(own))}  {_comment('; '.join(reasons[:3]))}".rstrip()


def _one_or_list(choice: Choice) -> str | list[str]:
    return choice.headers[0] if len(choice.headers) == 1 else list(choice.headers)


def _names(choice: Choice) -> str:
    return " or ".join(choice.headers) or "nothing"


def _printable(text: str) -> str:
    """On one line, so that no text from the file can break out of a comment or drive a terminal."""
    return "".join(character if character.isprintable() else " " for character in text)


def _comment(text: str) -> str:
    return text and f"# {_printable(text)}"


class _OneLine(yaml.SafeDumper):
    def represent_text(self, text: str) -> yaml.Node:
        plain = text.isprintable() and not text.startswith(QUESTION)
        return self.represent_scalar("tag:yaml.org,2002:str", text, None if plain else '"')


_OneLine.add_representer(str, _OneLine.represent_text)


def _yaml(value: object) -> str:
    line = yaml.dump(
        [value], Dumper=_OneLine, default_flow_style=True, allow_unicode=True, width=10**9, sort_keys=False
    )
    return line.strip()[1:-1]
