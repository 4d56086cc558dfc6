"""Read a YAML config, and explain what is wrong with it."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import is_dataclass
from difflib import get_close_matches
from pathlib import Path
from typing import Any, TypeGuard, get_args, get_type_hints

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from afterclick.config.data import QUESTION, one_or_many
from afterclick.config.root import Config
from afterclick.config.rules import Rules
from afterclick.data.columns import EVENT_COLUMNS, ITEM_COLUMNS
from afterclick.data.event_kinds import EVENT_KINDS
from afterclick.errors import InputError

_TABLE_KEYS = ("data.events", "data.items", "data.users")
_PATH_KEYS = (*_TABLE_KEYS, "expectations.events", "expectations.items")


class _Loader(yaml.SafeLoader):
    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, Any]:
        """PyYAML lets the second of two equal keys replace the first, and takes no value for null."""
        seen = set()
        for key, value in node.value:
            if key.value == "columns" and isinstance(value, yaml.MappingNode):
                for ours in (ours for ours, theirs in value.value if theirs.value == ""):
                    line = ours.start_mark.line + 1
                    raise ValueError(
                        f"line {line} names no column for {ours.value}. Write null if there is none."
                    )
            if isinstance(key, yaml.ScalarNode):
                if key.value in seen:
                    raise ValueError(f"line {key.start_mark.line + 1} gives {key.value} a second time.")
                seen.add(key.value)
        return super().construct_mapping(node, deep)


def load_config(path: Path | str, overrides: Iterable[str] | None = None) -> Config:
    """The config in a file, after `key=value` overrides, with its paths made absolute."""
    path = Path(path).expanduser()
    return parse_config(_read(path, overrides), folder=path.absolute().parent, name=str(path))


def load_rules(path: Path, overrides: Iterable[str] | None = None) -> dict[str, Rules]:
    """The `rules` of a config, which need have nothing else."""
    content = {"data": {"events": str(path)}, "rules": _read(path.expanduser(), overrides).get("rules")}
    if (rules := parse_config(content, name=str(path)).rules) is None:
        raise InputError(f"{path} has no `rules`. To remove all the live rules, give it `rules: {{}}`.")
    return rules


def _read(path: Path, overrides: Iterable[str] | None) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = yaml.load(file, _Loader) or {}
    except OSError as error:
        raise InputError(f"Cannot read the config {path}: {error.strerror}.") from error
    except yaml.reader.ReaderError as error:
        raise InputError(f"{path} is not UTF-8 text, at byte {error.position}. Save it as UTF-8.") from error
    except (yaml.YAMLError, ValueError) as error:
        advice = (
            ""
            if isinstance(error, ValueError)
            else "\nLook there for a tab or a no-break space, or text that needs quotes."
        )
        raise InputError(f"{path} is not a YAML config: {error}{advice}") from error
    if not isinstance(content, dict):
        raise InputError(f"{path} is not a YAML config. `afterclick init FILE` writes one for a log.")
    for setting in overrides or ():
        override(content, setting)
    return content


def parse_config(content: Mapping[str, Any], *, folder: Path | None = None, name: str = "config") -> Config:
    """The config in a mapping. Relative paths start at `folder`, by default the working one."""
    content = {key: value for key, value in content.items() if value is not None}
    problems: list[str] = []
    if isinstance(content.get("data"), dict):
        content["data"], problems = _without_answered(content["data"])
    if not problems:
        try:
            config = Config.model_validate(content)
        except ValidationError as error:
            problems = [_explain(problem) for problem in error.errors()]
        else:
            problems = _unknown_columns(config)
    if problems:
        raise InputError(f"{name}: " + "\n  ".join(dict.fromkeys(problems)))
    base = folder or Path.cwd()
    placed = {name: getattr(config, name).relative_to(base.absolute()) for name in ("features", "retrieval")}
    config = config.model_copy(update=placed)
    return config.map_paths(lambda path: path if "://" in path else str(base / Path(path).expanduser()))


def override(content: dict[str, Any], setting: str) -> None:
    key, equals, text = (part.strip() for part in setting.partition("="))
    if not key or not equals:
        raise InputError(f"--set takes KEY=VALUE, such as train.epochs=5, not {setting!r}.")
    try:
        value = yaml.safe_load(text) if text not in ("|", ">") else text
    except (yaml.YAMLError, ValueError):
        value = text  # such as %d/%m/%Y or *.csv, which YAML would want quoted
    if key in _PATH_KEYS and isinstance(value, str) and "://" not in value and Path(value).exists():
        value = str(Path(value).absolute())  # the shell completes paths from the working folder
    *sections, last = key.split(".")
    for depth, section in enumerate(sections, 1):
        if content.get(section) is None:
            content[section] = {}
        elif isinstance(content[section], str) and ".".join(sections[:depth]) in _TABLE_KEYS:
            content[section] = {"path": content[section]}
        content = content[section]
        if not isinstance(content, dict):
            raise InputError(f"Cannot set {key}: {section} has a value, not keys.")
    content[last] = value


def _without_answered(data: dict[str, Any]) -> tuple[dict[str, Any], list[str]]:
    """The section without the questions from `init` that other keys answer, and those that are still open."""
    data = dict(data)
    columns = data["columns"] if isinstance(data.get("columns"), dict) else {}
    if "event" in columns and _is_question(data.get("event")):
        del data["event"]
    values = {"event": data.get("event"), **{f"columns.{ours}": theirs for ours, theirs in columns.items()}}
    problems = [f"answer the question in data.{key}: {v[2:]}" for key, v in values.items() if _is_question(v)]
    if isinstance(data.get("event_names"), dict) and QUESTION in data["event_names"]:
        names = {
            kind: [str(n).strip().lower() for n in one_or_many(v or [])]
            for kind, v in data["event_names"].items()
        }
        asked = names.pop(QUESTION)
        data["event_names"] = {kind: value for kind, value in data["event_names"].items() if kind != QUESTION}
        answered = {name for own in names.values() for name in own}
        if (left := [name for name in asked if name not in answered]) and "*" not in answered:
            problems.append(
                f"answer the question in data.event_names: list each of {left} under one of "
                f"{', '.join(EVENT_KINDS)} or ignore. "
                "An impression was only shown, and a click opened the item."
            )
    return data, problems


def _is_question(value: object) -> TypeGuard[str]:
    return isinstance(value, str) and value.startswith(f"{QUESTION} ")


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
    # YAML reads NULL, on and no as other things than text.
    unquoted = problem["type"] == "string_type" and isinstance(problem["input"], bool | None)
    advice = " If that is a word, put it in quotes." if unquoted else ""
    advice += " Write it as 2024-05-18." if problem["type"].startswith("datetime") else ""
    return f"{'.'.join(keys)}: {problem['msg']} (got {problem['input']!r}).{advice}"


def _unknown(section: Sequence[str], key: str, known: Iterable[str]) -> str:
    known = list(known)
    nearest = get_close_matches(key.lower(), known, n=1)
    hint = f"Did you mean {'.'.join([*section, *nearest])}?" if nearest else f"Known: {', '.join(known)}."
    return f"unknown key {'.'.join([*section, key])}. {hint}"


def _keys_under(section: list[str]) -> dict[str, Any]:
    if section[:1] == ["rules"]:
        section = ["rules", *section[2:]]  # a scenario may have any name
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
    known |= dict.fromkeys([*features.item_columns, *features.user_columns, *features.context_columns])
    tables = [("events", source) for source in data.events] + [("items", data.items), ("users", data.users)]
    mappings = [(["data"], data.columns)] + [(["data", name], s.columns) for name, s in tables if s]
    return [
        _unknown([*section, "columns"], key, known) + " Our name goes first, as in {user_id: CustomerID}."
        for section, columns in mappings
        for key in columns
        # A catalogue may have any column, so there only a likely slip is refused.
        if key not in known and (section != ["data", "items"] or _is_a_slip(key, columns[key], known))
    ]


def _is_a_slip(key: str, theirs: Sequence[str] | None, known: Collection[str]) -> bool:
    """A misspelling of one of our names, or a mapping that is the wrong way round."""
    return bool(get_close_matches(key.lower(), known, cutoff=0.8)) or any(
        name in known for name in theirs or ()
    )
