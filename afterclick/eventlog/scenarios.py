"""Clients name scenarios, so only a few plain names get totals of their own, and so Prometheus labels."""

import re
from collections.abc import Collection

from sqlalchemy import Connection

from afterclick.db.locks import hold_until_commit
from afterclick.db.variables import Variable

MOST_SCENARIOS = 20
OTHER_SCENARIO = "other"

_PLAIN = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,39}")
# It only ever grows, since a counter that changed its label would seem to reset.
_LABELLED = Variable[list[str]]("labelled_scenarios", [])


def scenario_labels(connection: Connection, scenarios: Collection[str]) -> dict[str, str]:
    """What each of these counts as. Within `writing`, as new names are admitted while there is room."""
    plain = sorted(filter(_PLAIN.fullmatch, scenarios))
    labelled = _LABELLED.get(connection) if plain else []
    if _admitting(labelled, plain) != labelled:
        hold_until_commit(connection, _LABELLED.name)
        labelled = _admitting(_LABELLED.get(connection), plain)
        _LABELLED.set(connection, labelled)
    return {name: name if not name or name in labelled else OTHER_SCENARIO for name in scenarios}


def _admitting(labelled: list[str], names: list[str]) -> list[str]:
    return list(dict.fromkeys([*labelled, *names]))[:MOST_SCENARIOS]
