"""Gather the table `events` into requests, and label their impressions."""

from collections.abc import Sequence

from afterclick.clock import MINUTE, SECOND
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


def drop_repeats(space: Workspace) -> int:
    """Keep the earliest event of each `event_id`, and return how many others there were."""
    # The server has dropped its own repeats, and its ids need not be those of the files.
    repeats: int = space.value(f"""
        DELETE FROM events WHERE rowid IN (
            SELECT rowid FROM events
            WHERE _source <> {SERVER} AND event_id IN (
                SELECT event_id FROM events WHERE event_id IS NOT NULL GROUP BY 1 HAVING count(*) > 1)
            QUALIFY row_number() OVER (PARTITION BY event_id ORDER BY timestamp, events) > 1)""")
    return repeats


def drop_exported(space: Workspace) -> int:
    """Drop the events of files that the server's log holds too, and return how many there were."""
    return sum(
        space.value(f"""
            DELETE FROM events WHERE rowid IN (
                SELECT rowid FROM events SEMI JOIN (FROM events WHERE _source = {SERVER})
                USING (event, item_id, {key}) WHERE _source <> {SERVER})""")
        for key in ("request_id", "timestamp, event_id", "timestamp, user_id")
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
        ), crowds AS (
            SELECT list FROM bare WHERE user_id IS NULL
            GROUP BY 1 HAVING count(*) > least(count(DISTINCT item_id), {MAX_REQUEST_SIZE})
        )
        SELECT row, list AS request_id FROM bare ANTI JOIN crowds USING (list)
        UNION ALL SELECT row, concat(list, '#', row_number() OVER (PARTITION BY list ORDER BY content))
        FROM bare SEMI JOIN crowds USING (list);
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


def label(space: Workspace, purchase_window: int) -> None:
    """Fill `labels` with the request and item of each impression that was clicked or bought."""
    space.run(f"""
        CREATE TABLE labels AS
        WITH clicks AS (
            SELECT request_id, item_id, user_id, if(clicked, timestamp - {FLAG_DELAY}, timestamp) AS timestamp
            FROM events WHERE event = 'click' AND request_id IS NOT NULL
            UNION SELECT request_id, item_id, user_id, timestamp FROM matched
        ), latest AS (
            SELECT user_id, item_id, timestamp, max(request_id) AS request_id FROM clicks GROUP BY ALL
        ), purchases AS (FROM events WHERE event = 'purchase')
        SELECT request_id, item_id,
            bool_or(event = 'click') AS clicked, bool_or(event = 'purchase') AS purchased
        FROM (
            SELECT request_id, item_id, 'click' AS event FROM clicks
            UNION ALL SELECT request_id, item_id, event FROM purchases WHERE request_id IS NOT NULL
            UNION ALL SELECT latest.request_id, latest.item_id, event
            FROM (FROM purchases WHERE request_id IS NULL) AS loose
            ASOF JOIN latest USING (user_id, item_id, timestamp)
            WHERE epoch_us(loose.timestamp) - epoch_us(latest.timestamp) <= {purchase_window}
        ) GROUP BY ALL;
        ALTER TABLE events DROP clicked""")


def adopt_clicks(space: Workspace) -> int:
    """Give a file's click the user of the impression that it labels, so that both lie in one partition.

    Returns how many had another.
    """
    adopted: int = space.value(f"""
        UPDATE events SET user_id = shown.user_id
        FROM (SELECT request_id, item_id, user_id FROM events WHERE event = 'impression') AS shown
        WHERE event = 'click' AND _source <> {SERVER} AND events.user_id IS DISTINCT FROM shown.user_id
            AND events.request_id = shown.request_id AND events.item_id = shown.item_id""")
    return adopted


def find_surplus(space: Workspace) -> tuple[int, int]:
    """Fill `surplus` with the rows of impressions that are history but not examples.

    Returns how many repeat an item of their request, and how many make it too long.
    """
    space.run(f"""
        CREATE TABLE surplus AS
        WITH impressions AS NOT MATERIALIZED (
            SELECT rowid AS row, request_id, item_id, timestamp, hash(events) AS content
            FROM events WHERE event = 'impression'
        ),
        repeats AS (
            SELECT row FROM impressions
            WHERE hash(request_id, item_id) IN (
                SELECT hash(request_id, item_id) FROM impressions GROUP BY 1 HAVING count(*) > 1)
            QUALIFY row_number() OVER (
                PARTITION BY request_id, item_id ORDER BY timestamp, content) > 1
        )
        SELECT row, true AS repeated FROM repeats
        UNION ALL
        SELECT row, false FROM impressions ANTI JOIN repeats USING (row)
        WHERE request_id IN (SELECT request_id FROM requests WHERE size > {MAX_REQUEST_SIZE})
        QUALIFY row_number() OVER (
            PARTITION BY request_id ORDER BY timestamp, hash(request_id, item_id)) > {MAX_REQUEST_SIZE}""")
    repeated, excess = space.row(
        "SELECT count(*) FILTER (repeated), count(*) FILTER (NOT repeated) FROM surplus"
    )
    return repeated, excess
