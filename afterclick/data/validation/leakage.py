"""Whether a column of the files gives the click away, as one that was filled in after the click does."""

from collections.abc import Iterator

from afterclick.config.root import Config
from afterclick.data.assemble.requests import SERVER
from afterclick.data.quoting import identifier
from afterclick.data.schema import ALL_SPLITS
from afterclick.data.validation.check import Limits
from afterclick.data.validation.result import DataCheck
from afterclick.data.workspace import Workspace

_FEWEST_OUTCOMES = 30  # of each kind; with fewer, a column can match them by chance
_RANGES = 20  # into which a number is cut, as its values may all differ


def leak_checks(space: Workspace, config: Config) -> Iterator[DataCheck]:
    """A placement or a device changes the chance of a click, but only a leak comes near to deciding it."""
    for name in config.feature_spec().context:
        if name == "scenario" and not space.value("SELECT count(scenario) FROM events"):
            continue
        remedy = (
            "Map it to nothing in data.columns"
            if name == "scenario"
            else "Take it out of features.context_columns"
        )
        advice = (
            f"{name} gives the click away, so it was probably filled in afterwards, and a live request "
            f"cannot know it. {remedy}, or log the value that it had before the list was shown."
        )
        limits = Limits(f"Clicks explained by {name} alone", advice, high=0.3, severity="warning", fatal=0.6)
        is_number = config.features.types("context").get(name) == "number"
        yield limits.compare(explained_by(space, name, is_number=is_number))


def explained_by(space: Workspace, column: str, *, is_number: bool = False) -> float:
    """The share of the variance in clicks that the column's value explains, by impression or by request.

    The server is told a request's context before it answers, so its own events cannot leak.
    """
    value = identifier(column)
    if is_number:
        rank = f"percent_rank() OVER (ORDER BY try_cast({value} AS DOUBLE))"
        value = f"CASE WHEN {value} IS NOT NULL THEN floor({_RANGES} * {rank}) END"
    shown = f"""
        SELECT request_id, {value} AS value, clicked FROM assembled
        WHERE split BETWEEN 0 AND {len(ALL_SPLITS) - 1} AND NOT sampled AND _source <> {SERVER}"""
    requests = f"SELECT min(value) AS value, bool_or(clicked) AS clicked FROM ({shown}) GROUP BY request_id"
    return max(_explained(space, rows) for rows in (shown, requests))


def _explained(space: Workspace, rows: str) -> float:
    """Each row is predicted from the others of its value, so a column of unique values explains nothing."""
    share = space.value(f"""
        WITH by_value AS (
            SELECT count(*) AS n, count(*) FILTER (clicked) AS clicks FROM ({rows}) GROUP BY value
        ), overall AS (
            SELECT sum(clicks) / sum(n) AS rate FROM by_value
            HAVING least(sum(clicks), sum(n - clicks)) >= {_FEWEST_OUTCOMES}
        )
        SELECT 1
            - sum(clicks * (1 - (clicks - 1 + rate) / n) ** 2 + (n - clicks) * ((clicks + rate) / n) ** 2)
            / sum(n * rate * (1 - rate))
        FROM by_value, overall""")
    return max(0.0, float(share or 0))
