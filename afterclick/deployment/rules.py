"""Changing the scenarios' rules. They are no part of a recipe, and hold for every model and arm."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from afterclick.config.rules import Rules
from afterclick.deployment.state import State
from afterclick.deployment.transitions import Editor

_REMEMBERED = 1000


def set_rules(editor: Editor, rules: Mapping[str, Rules], reason: str) -> None:
    state, digest = editor.state, _digest(rules)
    if is_untried(state, rules):
        state.tried_rules = [*state.tried_rules, digest][-_REMEMBERED:]
    if digest != _digest(state.rules):
        state.rules = dict(rules)
        editor.note(f"Set the rules of {', '.join(rules)}" if rules else "Removed all rules", reason)


def offer_rules(editor: Editor, rules: Mapping[str, Rules], version: str) -> str:
    """A run's rules get one chance, as its recipe does, so that a scheduled run never undoes a person's.

    Returns what to add to the run's outcome.
    """
    was_live = _digest(rules) == _digest(editor.state.rules)
    if not was_live and not is_untried(editor.state, rules):
        return " The config's rules were replaced, and return only with `afterclick rules set CONFIG`."
    set_rules(editor, rules, f"They are in the config of {version}.")
    return "" if was_live else " The config's rules are now live."


def is_untried(state: State, rules: Mapping[str, Rules]) -> bool:
    return _digest(rules) not in state.tried_rules


def as_json(rules: Mapping[str, Rules]) -> dict[str, Any]:
    """As a config has them."""
    return {scenario: own.model_dump(exclude_none=True) for scenario, own in rules.items()}


def _digest(rules: Mapping[str, Rules]) -> str:
    return hashlib.sha256(json.dumps(as_json(rules), sort_keys=True).encode()).hexdigest()[:10]
