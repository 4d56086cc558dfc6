"""The checks on a log. DuckDB takes each measure over all rows, and Great Expectations judges them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from afterclick.clock import DAY, HOUR, SECOND, iso, micros
from afterclick.config.data import DataConfig
from afterclick.config.root import Config
from afterclick.data.assemble.origins import Origin, naming_no_requests
from afterclick.data.assemble.requests import SERVER, sources
from afterclick.data.assemble.split import SplitBoundaries
from afterclick.data.events import context_columns
from afterclick.data.files import without_secrets
from afterclick.data.quoting import identifier
from afterclick.data.read.accounts import Account, RowAccounts
from afterclick.data.read.listing import BOOKKEEPING
from afterclick.data.read.names import listed
from afterclick.data.schema import SPLITS
from afterclick.data.validation.leakage import explained_by
from afterclick.data.validation.result import UNREAD_FILES, DataCheck
from afterclick.data.workspace import Workspace
from afterclick.runtime import keep_local

Severity = Literal["warning", "failed"]

# Each may be a real id too, so none is among the placeholders that are always missing.
_NOBODY = ("0", "-1", "anonymous", "anon", "guest", "unknown", "none", "nil")
_HAS_LINE_VALUES = """
    SELECT count(*) < 5 OR min(low) = max(low) OR avg((low = high)::INTEGER) <= 0.95 FROM (
        SELECT min(value) AS low, max(value) AS high FROM events
        WHERE event = 'purchase' AND order_id IS NOT NULL
        GROUP BY order_id HAVING count(value) > 1 AND count(DISTINCT item_id) > 1)"""


@dataclass(frozen=True)
class Measure:
    name: str
    value: float
    advice: str
    low: float | None = None
    high: float | None = None
    severity: Severity = "failed"
    style: str = ".2%"

    @property
    def expected(self) -> str:
        bounds = {"at least": self.low, "at most": self.high}
        return " and ".join(f"{word} {b:{self.style}}" for word, b in bounds.items() if b is not None)


def judge(measures: Sequence[Measure]) -> list[DataCheck]:
    keep_local()
    import great_expectations as gx  # late, because it takes seconds
    import pandas as pd
    from great_expectations.data_context.types.base import ProgressBarsConfig

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = ProgressBarsConfig(globally=False)
    asset = context.data_sources.add_pandas("afterclick").add_dataframe_asset("log")
    profile = pd.DataFrame([{measure.name: float(measure.value) for measure in measures}])
    batch = asset.add_batch_definition_whole_dataframe("profile").get_batch({"dataframe": profile})
    expectations = [
        gx.expectations.ExpectColumnMaxToBeBetween(column=m.name, min_value=m.low, max_value=m.high)
        for m in measures
    ]
    results = batch.validate(gx.ExpectationSuite(name="log", expectations=expectations)).results
    met = {result.expectation_config.kwargs["column"]: result.success for result in results}
    return [
        DataCheck(
            name=m.name,
            status="passed" if met[m.name] else m.severity,
            observed=f"{m.value:{m.style}}",
            expected=m.expected,
            advice="" if met[m.name] else m.advice,
        )
        for m in measures
    ]


def measure_rows(
    space: Workspace, data: DataConfig, accounts: RowAccounts, duplicates: int
) -> Iterator[Measure]:
    """What can be measured before the events are gathered into requests."""
    for table in ("events", *(name for name in ("items", "users") if getattr(data, name))):
        advice = "Fix these rows, or raise data.max_rejected." + accounts.examples(table)
        yield Measure(f"Unusable rows of {table}", accounts.share(table), advice, high=data.max_rejected)
    skipped = [pair for account in accounts.tables.values() for pair in account.skipped_files.items()]
    if unread := [f"{file} {reason}" for file, reason in skipped if reason != BOOKKEEPING]:
        advice = f"{listed(unread)}. To read a file, name it in the config, or give a glob such as *.dat."
        yield Measure(UNREAD_FILES, len(unread), advice, high=0, severity="warning", style=",.0f")
    events, anonymous, first, last = space.row("""
        SELECT count(*), count(*) - count(user_id), epoch_us(min(timestamp)), epoch_us(max(timestamp))
        FROM events""")
    yield Measure("Usable events", events, f"There are none in {_files(data)}.", low=1, style=",.0f")
    if not events:
        return
    advice = "Each counts once. Look for a file that is read twice, or a request_id that names a session."
    yield Measure("Repeated events", duplicates / (events + duplicates), advice, high=0.2, severity="warning")
    advice = "They count in item statistics, but have no history. Any stable visitor id will do as user_id."
    yield Measure("Events without a user", anonymous / events, advice, high=0.5, severity="warning")

    yield _busiest_user(space, data, events)

    yield from _measure_values(space, data, accounts.tables["events"])

    is_round = f"epoch_us(timestamp) % {10_000 * SECOND} = 0"
    if not data.time_format and not space.rows(f"SELECT 1 FROM events WHERE NOT {is_round} LIMIT 1"):
        times = space.value("SELECT count(DISTINCT timestamp) FROM events")
        advice = (
            "Every time is a multiple of 10,000 seconds, as after a spreadsheet has saved it as 1.71215E+12. "
            "Export the log again. If the times are right, set data.time_format."
        )
        yield Measure("Rounded times", times, advice, high=2, style=",.0f")

    gap = space.value(f"""
        SELECT coalesce(max(gap), 0) FROM (
            SELECT day - lag(day) OVER (ORDER BY day) - 1 AS gap
            FROM (SELECT DISTINCT epoch_us(timestamp) // {DAY} AS day FROM events))""")
    advice = f"The log runs from {iso(first)} to {iso(last)}. Check for misread times and missing files."
    yield Measure("Days in the longest silence", gap, advice, high=30, severity="warning", style=",.0f")

    if data.items:
        unknown = "events ANTI JOIN items USING (item_id)"
        advice = f"Not in the catalogue: {_examples(space, 'item_id', unknown)}. They have no category."
        coverage = 1 - space.value(f"SELECT count(*) FROM {unknown}") / events
        if coverage == 0:
            advice += f" Its own ids look like {_examples(space, 'item_id', 'items')}. Check data.columns."
        severity: Severity = "warning" if coverage else "failed"
        yield Measure("Events on catalogued items", coverage, advice, low=0.9, severity=severity)


def _measure_values(space: Workspace, data: DataConfig, account: Account) -> Iterator[Measure]:
    """Exports use our names for other amounts. Mapping a column to its own name says that it is ours."""
    columns = account.columns
    mapped = data.mapped_columns()
    # What a row gave for a list of items has been split evenly already.
    in_orders = {"value", "order_id"} <= columns.keys() and not account.from_lists
    if in_orders and not space.value(_HAS_LINE_VALUES):
        advice = (
            "If that is the order's total, it counts once for each line: write "
            f"{{value: null, order_total: {columns['value'][0]}}} in data.columns. "
            f"If it is each line's, write {{value: {columns['value'][0]}}}."
        )
        severity: Severity = "warning" if "value" in mapped else "failed"
        yield Measure("Orders with one value on all their lines", 1, advice, high=0.95, severity=severity)
    if "revenue" in columns and "revenue" not in mapped:
        share = space.value(f"""
            SELECT coalesce(avg((event = 'purchase' AND value IS NULL)::INTEGER), 0)
            FROM events WHERE revenue > 0 AND _source <> {SERVER}""")
        advice = (
            f"If it is what the shopper paid, write {{value: {columns['revenue'][0]}, revenue: null}} in "
            f"data.columns. If it is what an advertiser paid, write {{revenue: {columns['revenue'][0]}}}."
        )
        yield Measure("Revenue that is on purchases without a value", share, advice, high=0.95)


def _busiest_user(space: Workspace, data: DataConfig, events: int) -> Measure:
    busiest = space.rows("SELECT user_id, count(user_id) FROM events GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 2")
    (user, own), runner_up = busiest[0], busiest[-1][1]
    name, advice = (
        "Events of the busiest user",
        f"{user!r} may be a robot, or a placeholder that belongs in data.null_values.",
    )
    if data.default_null_values and str(user).lower() in _NOBODY and 0 < 3 * runner_up < own:
        advice = (
            f"{user!r} looks like a placeholder for anonymous visitors. "
            "If it is, add it to data.null_values. If it is a user, set data.default_null_values to false."
        )
        return Measure(name, own / events, advice, high=0.05)
    return Measure(name, own / events, advice, high=0.25, severity="warning")


def measure_requests(space: Workspace, config: Config, origins: list[Origin]) -> Iterator[Measure]:
    """What a log loses, without an error, as it is gathered into requests."""
    if loose := [index for index in naming_no_requests(origins) if index != SERVER]:
        share = space.value(f"""
            SELECT count(*) FILTER (request_id IS NULL) / greatest(1, count(*))
            FROM events WHERE event = 'click' AND {sources(loose)}""")
        advice = (
            "No impression of their user and item came in the 30 minutes before them. Unless they were made "
            "outside the lists, check that both kinds of event use one clock, or give clicks a request_id."
        )
        yield Measure("Clicks that label nothing", share, advice, high=0.2, severity="warning")

    share = space.value(f"""
        SELECT coalesce(avg((epoch_us(timestamp) - time > {HOUR})::INTEGER), 0)
        FROM events JOIN requests USING (request_id)
        WHERE event = 'impression' AND _source <> {SERVER}""")
    advice = (
        "A request_id must name one showing of a list. If yours names a widget or a session, "
        "write {request_id: null} in data.columns. A widget can be the scenario."
    )
    severity: Severity = "failed" if share > 0.25 else "warning"
    yield Measure("Impressions over an hour after their request", share, advice, high=0.05, severity=severity)

    window = micros(config.features.trigger_window)
    share = space.value(f"""
        SELECT coalesce(avg(if(has_trigger OR time - click <= {window}, 1, 0)), 1)
        FROM requests ASOF LEFT JOIN (SELECT epoch_us(timestamp) AS click FROM events WHERE event = 'click')
        ON time > click""")
    advice = (
        "The rest have no trigger_id, and no click comes within features.trigger_window before them. "
        "If the times are only dates, give the time of day or a trigger_id, or widen the window."
    )
    yield Measure("Requests that can have a trigger", share, advice, low=0.05, severity="warning")

    for name in context_columns(config):
        share = space.value(f"""
            SELECT coalesce(avg(varies::INTEGER), 0) FROM (
                SELECT min(hash({identifier(name)})) <> max(hash({identifier(name)})) AS varies
                FROM events WHERE event = 'impression' GROUP BY request_id)""")
        advice = (
            "A request keeps only its smallest value. A fact about the item belongs in features.item_columns."
        )
        yield Measure(f"Requests in which {name} varies", share, advice, high=0.01, severity="warning")


def measure_labels(space: Workspace, data: DataConfig, boundaries: SplitBoundaries) -> Iterator[Measure]:
    """What can be measured of the view `assembled`."""
    yield _never_shown(
        space, f"_source <> {SERVER}", "Clicks on what was never shown", _files(data), fatal=0.5
    )
    if space.value(f"SELECT bool_or(_source = {SERVER}) FROM events"):
        # Nobody can edit the server's log, so a fault in it must not block every later run.
        name = "Live clicks on what was never reported as shown"
        yield _never_shown(space, f"_source = {SERVER}", name, "the server's log", fatal=1)

    totals = space.rows(
        "SELECT split, count(*), count(*) FILTER (clicked) FROM assembled WHERE split >= 0 GROUP BY 1"
    )
    impressions, clicks = sum(row[1] for row in totals), sum(row[2] for row in totals)
    advice = f"The event column of {_files(data)} must give impressions both with and without a click."
    if not impressions:
        advice += " For negatives to be sampled instead, an item must come twice or be in data.items."
    yield Measure("Clicked impressions", clicks, advice, low=1, style=",.0f")
    yield Measure("Unclicked impressions", impressions - clicks, advice, low=1, style=",.0f")
    if not 0 < clicks < impressions:
        return
    if not boundaries.sampled:
        advice = "Check that the log holds every impression and every click."
        yield Measure(
            "Click-through rate", clicks / impressions, advice, low=0.001, high=0.6, severity="warning"
        )

    by_split = {split: (shown, clicked) for split, shown, clicked in totals}
    first, last = space.row("SELECT min(time), max(time) FROM requests")
    advice = (
        f"Requests run from {iso(first)} to {iso(last)}; "
        f"validation starts at {iso(boundaries.validation_from)} "
        f"and the test at {iso(boundaries.test_from)}. Change `split`, or bring a longer log."
    )
    if space.value("SELECT bool_or(served) FROM requests"):
        advice += " Some requests are the server's; data.server_log: false leaves those out."
    for index, split in enumerate(SPLITS):
        shown, clicked = by_split.get(index, (0, 0))
        # A window with one outcome can be scored, and the gate then refuses the model.
        severity: Severity = "warning" if shown and split != "train" else "failed"
        outcomes = (clicked > 0) + (clicked < shown)
        yield Measure(
            f"Outcomes (click, no click) in {split}", outcomes, advice, low=2, severity=severity, style=".0f"
        )


def measure_leaks(space: Workspace, config: Config) -> Iterator[Measure]:
    """A placement or a device changes the chance of a click, but only a leak comes near to deciding it."""
    for name in config.features.spec().context:
        if name == "scenario" and not space.value("SELECT count(scenario) FROM events"):
            continue
        share = explained_by(space, name)
        remedy = (
            "Map it to nothing in data.columns"
            if name == "scenario"
            else "Take it out of features.context_columns"
        )
        advice = (
            f"{name} gives the click away, so it was probably filled in afterwards, and a live request "
            f"cannot know it. {remedy}, or log the value that it had before the list was shown."
        )
        severity: Severity = "failed" if share > 0.6 else "warning"
        yield Measure(f"Clicks explained by {name} alone", share, advice, high=0.3, severity=severity)


def _never_shown(space: Workspace, among: str, name: str, place: str, *, fatal: float) -> Measure:
    naming = f"(FROM events WHERE event = 'click' AND request_id IS NOT NULL AND {among})"
    orphans = f"{naming} ANTI JOIN (FROM events WHERE event = 'impression') USING (request_id, item_id)"
    share = space.value(f"SELECT (SELECT count(*) FROM {orphans}) / greatest(1, count(*)) FROM {naming}")
    examples = _examples(space, "left(request_id, 60) || ' and ' || item_id", orphans) if share else ""
    advice = f"In {place}, no impression has the request_id and item_id {examples}."
    return Measure(name, share, advice, high=0.05, severity="failed" if share > fatal else "warning")


def _examples(space: Workspace, value: str, rows: str) -> str:
    return ", ".join(
        repr(text) for (text,) in space.rows(f"SELECT DISTINCT {value} FROM {rows} ORDER BY 1 LIMIT 3")
    )


def _files(data: DataConfig) -> str:
    return ", ".join(without_secrets(source.path) if source.path else "the query" for source in data.events)
