"""Read a YAML config, and explain what is wrong with it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import is_dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_args, get_type_hints

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from afterclick.config.data import EVENT_COLUMNS, ITEM_COLUMNS
from afterclick.config.root import Config
from afterclick.errors import InputError

_TABLE_KEYS = ("data.events", "data.items", "data.users")


def load_config(path: Path | str, overrides: Iterable[str] | None = None) -> Config:
    """The config in a file, after `key=value` overrides, with its paths made absolute."""
    path = Path(path).expanduser()
    try:
        with path.open("rb") as file:
            content = yaml.safe_load(file) or {}
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from error
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{path} is not a YAML config: {error}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} is not a YAML config. `afterclick init FILE` writes one for a log.")
    for override in overrides or ():
        _override(content, override)
    return parse_config(content, folder=path.absolute().parent, name=str(path))


def parse_config(content: Mapping[str, Any], *, folder: Path | None = None, name: str = "config") -> Config:
    """The config in a mapping. Relative paths start at `folder`, by default the working one."""
    try:
        config = Config.model_validate({key: value for key, value in content.items() if value is not None})
    except ValidationError as error:
        problems = [_explain(problem) for problem in error.errors()]
    else:
        problems = _unknown_columns(config)
    if problems:
        raise InputError(f"{name}: " + "\n  ".join(dict.fromkeys(problems)))
    base = folder or Path.cwd()
    return config.map_paths(lambda path: path if "://" in path else str(base / Path(path).expanduser()))


def _override(content: dict[str, Any], override: str) -> None:
    key, equals, text = (part.strip() for part in override.partition("="))
    if not key or not equals:
        raise InputError(f"--set takes KEY=VALUE, such as train.epochs=5, not {override!r}.")
    try:
        value = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError):
        value = text  # such as %d/%m/%Y or *.csv, which YAML would want quoted
    if key in _TABLE_KEYS and isinstance(value, str) and "://" not in value and Path(value).exists():
        value = str(Path(value).absolute())  # the shell completes paths from the working folder
    *sections, last = key.split(".")
    for section in sections:
        if content.get(section) is None:
            content[section] = {}
        content = content[section]
        if not isinstance(content, dict):
            raise InputError(f"Cannot set {key}: {section} has a value, not keys.")
    content[last] = value


def _explain(problem: ErrorDetails) -> str:
    keys = [key for key in problem["loc"] if isinstance(key, str)]
    if "[key]" in keys:
        section, key = keys[: keys.index("[key]") - 1], keys[keys.index("[key]") - 1]
        return _unknown(section, key, _keys_under(section))
    if problem["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return _unknown(keys[:-1], keys[-1], _keys_under(keys[:-1]))
    if problem["type"] == "missing":
        return f"{'data.events' if keys == ['data'] else '.'.join(keys)} is required."
    if problem["type"] == "value_error":
        return f"{'.'.join(keys)}: {problem['msg'].removeprefix('Value error, ')}"
    return f"{'.'.join(keys)}: {problem['msg']} (got {problem['input']!r})."


def _unknown(section: Sequence[str], key: str, known: Iterable[str]) -> str:
    known = list(known)
    nearest = get_close_matches(key.lower(), known, n=1)
    hint = f"Did you mean {'.'.join([*section, *nearest])}?" if nearest else f"Known: {', '.join(known)}."
    return f"unknown key {'.'.join([*section, key])}. {hint}"


def _keys_under(section: Sequence[str]) -> dict[str, Any]:
    keys = _keys_of(Config)
    for name in section:
        keys = _keys_of(keys.get(name))
    return keys


def _keys_of(annotation: Any) -> dict[str, Any]:
    """The keys that a value of this type may have, each with its own type."""
    if isinstance(annotation, str):  # a member of the Literal that keys a mapping
        return {annotation: None}
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        return {name: field.annotation for name, field in annotation.model_fields.items()}
    if isinstance(annotation, type) and is_dataclass(annotation):
        return get_type_hints(annotation)
    return {key: value for member in get_args(annotation) for key, value in _keys_of(member).items()}


def _unknown_columns(config: Config) -> list[str]:
    data, features = config.data, config.features
    known = dict.fromkeys((*EVENT_COLUMNS, *ITEM_COLUMNS, features.attribute))
    known |= dict.fromkeys(features.item_columns + features.user_columns + features.context_columns)
    tables = [("events", source) for source in data.events] + [("items", data.items), ("users", data.users)]
    mappings = [(["data"], data.columns)] + [(["data", name], s.columns) for name, s in tables if s]
    return [
        _unknown([*section, "columns"], key, known) + " Our name goes first, as in {user_id: CustomerID}."
        for section, columns in mappings
        for key in columns
        if key not in known
    ]
