"""Gather the table `events` into requests, and label their impressions."""

from collections.abc import Sequence

from afterclick.clock import MINUTE, SECOND
from afterclick.data.counting import credits, identity, shows, sold_at
from afterclick.data.workspace import Workspace

LOOSE_CLICK_WINDOW = 30 * MINUTE
# The rows of one list may be stamped a moment apart, and none of them may see a click on another.
FLAG_DELAY = f"to_microseconds({SECOND})"
MAX_REQUEST_SIZE = 2000  # a batch is padded to its longest request
SERVER = -1  # the `_source` of the server's own events

# One user's impressions at one instant are one list, unless the log tells them apart.
DERIVED_REQUEST_ID = "concat_ws('/', concat(user_id, '@', epoch_us(timestamp)), scenario, trigger_id)"


def sources(indices: Sequence[int]) -> str:
    """A condition that holds for the events of these sources."""
    return f"list_contains({list(indices)}::INTEGER[], _source)"


# Every event but the first of its identity. The first to arrive stands, as it does on the server.
_EVENT = f"event, user_id, item_id, {identity('events')}"
_REPEATS = f"""
    SELECT rowid AS row FROM events
    WHERE hash({_EVENT}) IN (
        SELECT hash({_EVENT}) FROM events WHERE {identity("events")} IS NOT NULL
        GROUP BY 1 HAVING count(*) > 1)
    QUALIFY row_number() OVER (
        PARTITION BY {_EVENT}, _source = {SERVER}
        ORDER BY clicked IS true DESC, received_at, timestamp, events) > 1"""


def drop_repeats(space: Workspace) -> int:
    """Keep the first of the events that count once, and return how many others there were."""
    repeats: int = space.value(f"DELETE FROM events WHERE rowid IN ({_REPEATS})")
    return repeats


def drop_exported(space: Workspace) -> int:
    """Drop the events of files that the server's log holds too, and return how many there were."""
    # The server hashes the ids of an event without consent, so only its time tells.
    keyed = """SELECT rowid AS row, _source, event, item_id, request_id, event_id, timestamp,
        coalesce(user_id, '') AS visitor FROM events"""
    return sum(
        space.value(f"""
            DELETE FROM events WHERE rowid IN (
                SELECT row FROM ({keyed}) SEMI JOIN ({keyed} WHERE _source = {SERVER})
                USING (event, item_id, {key}) WHERE _source <> {SERVER})""")
        for key in ("request_id", "timestamp, event_id", "timestamp, visitor")
    )


def name_requests(space: Workspace) -> None:
    """Give a request id to each impression without one, and keep those ids in `unnamed`.

    Anonymous impressions of one instant that cannot be one list are a request each.
    """
    space.run(f"""
        CREATE TABLE unnamed AS
        WITH bare AS (
            SELECT rowid AS row, user_id, item_id, hash(events) AS content, {DERIVED_REQUEST_ID} AS list
            FROM events WHERE event = 'impression' AND request_id IS NULL
        ), mixed AS (
            SELECT list FROM bare WHERE user_id IS NULL
            GROUP BY 1 HAVING count(*) > least(count(DISTINCT item_id), {MAX_REQUEST_SIZE})
        )
        SELECT row, list AS request_id FROM bare ANTI JOIN mixed USING (list)
        UNION ALL SELECT row, concat(list, '#', row_number() OVER (PARTITION BY list ORDER BY content))
        FROM bare SEMI JOIN mixed USING (list);
        UPDATE events SET request_id = unnamed.request_id FROM unnamed WHERE events.rowid = unnamed.row""")


def add_flagged_clicks(space: Workspace) -> None:
    """An impression marked as clicked gets a click, which names its request."""
    space.run(f"""
        INSERT INTO events
        SELECT * REPLACE (
            'click' AS event, timestamp + {FLAG_DELAY} AS timestamp, NULL AS value, NULL AS revenue)
        FROM events WHERE clicked AND event = 'impression'
        """)


def gather_requests(space: Workspace) -> int:
    """Fill `requests`, and return how many request ids had to be told apart by their users."""
    space.run("""
        CREATE TABLE shared_ids AS SELECT request_id FROM events WHERE event = 'impression'
        GROUP BY 1 HAVING min(coalesce(user_id, '')) <> max(coalesce(user_id, ''));
        UPDATE events SET request_id = concat(request_id, '/', user_id) WHERE request_id IN (FROM shared_ids);

        CREATE TABLE requests AS
        SELECT request_id, min(user_id) AS user_id, epoch_us(min(coalesce(requested_at, timestamp))) AS time,
            bool_or(sampled) AS sampled, bool_or(received_at IS NOT NULL) AS served,
            count(trigger_id) > 0 AS has_trigger, count(*) AS size
        FROM events WHERE event = 'impression' GROUP BY 1""")
    return int(space.value("SELECT count(*) FROM shared_ids"))


def match_clicks(space: Workspace, loose_sources: Sequence[int]) -> None:
    """Fill `matched` with each click that names no request, and its user's latest impression of the item.

    Outside `loose_sources`, that impression counts only if it had no request id for the click to name.
    Anonymous visitors pass for one user, whose clicks take turns among the impressions of one instant.
    """
    space.run(f"""
        CREATE TABLE matched AS
        WITH loose AS (
            SELECT rowid AS row, _source, user_id, coalesce(user_id, '') AS visitor, item_id, timestamp,
                hash(events) AS content
            FROM events WHERE event = 'click' AND request_id IS NULL
        ), shown AS (
            SELECT visitor, item_id, timestamp, list_reverse_sort(list(request_id)) AS ids
            FROM (SELECT *, coalesce(user_id, '') AS visitor FROM events WHERE event = 'impression')
            SEMI JOIN loose USING (visitor, item_id) GROUP BY ALL
        ), nearest AS (
            SELECT loose.*, ids, row_number() OVER (
                PARTITION BY visitor, item_id, shown.timestamp ORDER BY loose.timestamp, content) AS turn
            FROM loose ASOF JOIN shown USING (visitor, item_id, timestamp)
            WHERE epoch_us(loose.timestamp) - epoch_us(shown.timestamp) <= {LOOSE_CLICK_WINDOW}
        )
        FROM (
            SELECT * EXCLUDE (ids), ids[if(user_id IS NULL, least(turn, len(ids)), 1)] AS request_id
            FROM nearest
        ) WHERE {sources(loose_sources)} OR request_id IN (SELECT request_id FROM unnamed)""")

    # The server's events stay as it saw them, or training's features would differ from serving's.
    space.run(f"""
        UPDATE events SET request_id = matched.request_id FROM matched
        WHERE events.rowid = matched.row AND events._source <> {SERVER}""")


def adopt_clicks(space: Workspace) -> int:
    """Give a file's click the user of the impression that it labels, so that both lie in one partition.

    Returns how many had another, who stays in `_clicker` and so still earns their purchases.
    """
    space.run("ALTER TABLE events ADD _clicker VARCHAR")
    adopted: int = space.value(f"""
        UPDATE events SET user_id = shown.user_id, customer_id = shown.customer_id, _clicker = events.user_id
        FROM (
            SELECT request_id, item_id, user_id, customer_id FROM events WHERE event = 'impression') AS shown
        WHERE event = 'click' AND _source <> {SERVER} AND events.user_id IS DISTINCT FROM shown.user_id
            AND events.request_id = shown.request_id AND events.item_id = shown.item_id""")
    return adopted


def label(space: Workspace, purchase_window: int) -> None:
    """Fill `labels` with the request and item of each impression that was clicked or bought."""
    space.run(f"""
        CREATE TABLE labels AS
        WITH visitors AS NOT MATERIALIZED (
            SELECT * REPLACE (coalesce(user_id, '') AS user_id), coalesce(_clicker, user_id) AS clicker
            FROM events
        ), clicks AS (
            SELECT clicker AS user_id, item_id, request_id,
                epoch_us(if(clicked, timestamp - {FLAG_DELAY}, timestamp)) AS instant
            FROM (FROM visitors WHERE event = 'click') AS click
            SEMI JOIN (FROM visitors WHERE event = 'impression') AS shown ON {shows("shown", "click")}
            UNION ALL
            SELECT user_id, item_id, request_id, epoch_us(timestamp) FROM matched WHERE _source = {SERVER}
        ), purchases AS (
            SELECT rowid AS sale, user_id, item_id, request_id,
                {sold_at("epoch_us(timestamp)", "epoch_us(received_at)")} AS instant,
                requested_at IS NOT NULL OR request_id IN (SELECT request_id FROM requests) AS names_request
            FROM events WHERE event = 'purchase'
        ), loose AS (FROM purchases WHERE names_request IS NOT true AND user_id IS NOT NULL)
        SELECT request_id, item_id,
            bool_or(event = 'click') AS clicked, bool_or(event = 'purchase') AS purchased
        FROM (
            SELECT request_id, item_id, 'click' AS event FROM clicks
            UNION ALL SELECT request_id, item_id, 'purchase' FROM purchases WHERE names_request
            UNION ALL SELECT credits.request_id, item_id, 'purchase'
            FROM ({credits("clicks", "loose", purchase_window)}) AS credits JOIN loose USING (sale)
        ) GROUP BY ALL;
        ALTER TABLE events DROP clicked; ALTER TABLE events DROP _clicker""")


def drop_assembled_repeats(space: Workspace) -> int:
    """Drop the events that repeat another now that they have requests, and return how many they were.

    The server stored its own, so features must see them. They go to `surplus`: history, but no examples.
    """
    space.run(f"CREATE TABLE surplus AS {_REPEATS}")
    repeats: int = space.value(f"DELETE FROM events WHERE rowid IN (FROM surplus) AND _source <> {SERVER}")
    return repeats


def add_excess(space: Workspace) -> int:
    """Add to `surplus` the impressions that make their request too long, and return how many they are."""
    excess: int = space.value(f"""
        INSERT INTO surplus SELECT rowid FROM events
        WHERE event = 'impression' AND rowid NOT IN (FROM surplus)
            AND request_id IN (SELECT request_id FROM requests WHERE size > {MAX_REQUEST_SIZE})
        QUALIFY row_number() OVER (
            PARTITION BY request_id ORDER BY timestamp, hash(request_id, item_id)) > {MAX_REQUEST_SIZE}""")
    return excess
