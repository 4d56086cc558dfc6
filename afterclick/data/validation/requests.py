"""The checks on what a log loses, without an error, as it is gathered into requests."""

from collections.abc import Iterator

from afterclick.clock import HOUR, micros
from afterclick.config.root import Config
from afterclick.data.assemble.origins import Origin, naming_no_requests
from afterclick.data.assemble.requests import SERVER, sources
from afterclick.data.events import context_columns
from afterclick.data.quoting import identifier
from afterclick.data.validation.check import RowCheck, Rows


def request_checks(config: Config, origins: list[Origin]) -> Iterator[RowCheck]:
    if loose := [index for index in naming_no_requests(origins) if index != SERVER]:
        query = f"SELECT request_id FROM events WHERE event = 'click' AND {sources(loose)}"
        yield RowCheck(
            "Clicks that label nothing",
            "No impression of their user and item came in the 30 minutes before them. Unless they were made "
            "outside the lists, check that both kinds of event use one clock, or give clicks a request_id.",
            high=0.2,
            severity="warning",
            rows=Rows("matched_clicks", query, is_cheap=True),
            statistic="missing",
            column="request_id",
        )

    query = f"""
        SELECT epoch_us(timestamp) - time > {HOUR} AS is_late
        FROM events JOIN requests USING (request_id) WHERE event = 'impression' AND _source <> {SERVER}"""
    yield RowCheck(
        "Impressions over an hour after their request",
        "A request_id must name one showing of a list. If yours names a widget or a session, "
        "write {request_id: null} in data.columns. A widget can be the scenario.",
        high=0.05,
        severity="warning",
        fatal=0.25,
        rows=Rows("impressions_in_requests", query),
        column="is_late",
    )

    window = micros(config.features.trigger_window)
    query = f"""
        SELECT (has_trigger OR time - click <= {window}) IS true AS can_have_trigger
        FROM requests ASOF LEFT JOIN (SELECT epoch_us(timestamp) AS click FROM events WHERE event = 'click')
        ON time > click"""
    yield RowCheck(
        "Requests that can have a trigger",
        "The rest have no trigger_id, and no click comes within features.trigger_window before them. "
        "If the times are only dates, give the time of day or a trigger_id, or widen the window.",
        low=0.05,
        severity="warning",
        rows=Rows("requests", query),
        column="can_have_trigger",
    )
    yield from _varying_context(context_columns(config))


def _varying_context(names: list[str]) -> Iterator[RowCheck]:
    flags = ", ".join(
        f"min(hash({identifier(name)})) <> max(hash({identifier(name)})) AS {identifier(f'{name}_varies')}"
        for name in names
    )
    rows = Rows(
        "request_context", f"SELECT {flags} FROM events WHERE event = 'impression' GROUP BY request_id"
    )
    for name in names:
        yield RowCheck(
            f"Requests in which {name} varies",
            "A request keeps only its smallest value. "
            "A fact about the item belongs in features.item_columns.",
            high=0.01,
            severity="warning",
            rows=rows,
            column=f"{name}_varies",
        )
