"""Gather the table `events` into requests, and label their impressions."""

from collections.abc import Sequence

from afterclick.clock import MINUTE
from afterclick.data.workspace import Workspace

LOOSE_CLICK_WINDOW = 30 * MINUTE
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
    exported: int = space.value(f"""
        DELETE FROM events USING events AS own
        WHERE events._source <> {SERVER} AND own._source = {SERVER} AND events.event_id = own.event_id
            AND events.timestamp = own.timestamp AND events.item_id = own.item_id""")
    return repeats + exported


def gather_requests(space: Workspace) -> int:
    """Fill `requests`, and return how many request ids had to be told apart by their users."""
    space.run(f"""
        UPDATE events SET request_id = {DERIVED_REQUEST_ID}
        WHERE event = 'impression' AND request_id IS NULL""")
    space.run("""
        CREATE TABLE shared_ids AS SELECT request_id FROM events WHERE event = 'impression'
        GROUP BY 1 HAVING min(coalesce(user_id, '')) <> max(coalesce(user_id, ''));
        UPDATE events SET request_id = concat(request_id, '/', user_id) WHERE request_id IN (FROM shared_ids);

        CREATE TABLE requests AS
        SELECT request_id, min(user_id) AS user_id, epoch_us(min(coalesce(requested_at, timestamp))) AS time,
            bool_or(sampled) AS sampled, bool_or(received_at IS NOT NULL) AS served, count(*) AS size
        FROM events WHERE event = 'impression' GROUP BY 1""")
    return int(space.value("SELECT count(*) FROM shared_ids"))


def label(space: Workspace, loose_sources: Sequence[int], purchase_window: int) -> None:
    """Fill `labels` with the request and item of each impression that was clicked or bought.

    The clicks of `loose_sources` name no request, and go to the user's latest impression of the item.
    """
    space.run(f"""
        CREATE TABLE matched AS
        WITH loose AS (
            SELECT rowid AS row, user_id, item_id, timestamp FROM events
            WHERE event = 'click' AND request_id IS NULL AND {sources(loose_sources)}
        ), shown AS (
            SELECT user_id, item_id, timestamp, max(request_id) AS request_id
            FROM events SEMI JOIN loose USING (user_id, item_id) WHERE event = 'impression' GROUP BY ALL
        )
        SELECT row, request_id, loose.item_id, loose.user_id, loose.timestamp
        FROM loose ASOF JOIN shown USING (user_id, item_id, timestamp)
        WHERE epoch_us(loose.timestamp) - epoch_us(shown.timestamp) <= {LOOSE_CLICK_WINDOW}""")

    # The server's events stay as it saw them, or training's features would differ from serving's.
    space.run(f"""
        UPDATE events SET request_id = matched.request_id FROM matched
        WHERE events.rowid = matched.row AND _source <> {SERVER}""")

    space.run(f"""
        CREATE TABLE labels AS
        WITH clicks AS (
            SELECT request_id, item_id, user_id, timestamp FROM events
            WHERE event = 'click' AND request_id IS NOT NULL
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
        ) GROUP BY ALL""")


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
