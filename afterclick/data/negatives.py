"""Make up the impressions of a log that has none."""

from collections.abc import Sequence

from afterclick.data.origins import Origin
from afterclick.data.requests import DERIVED_REQUEST_ID, sources
from afterclick.data.workspace import Workspace


def stand_in_for_clicks(space: Workspace, origins: Sequence[Origin]) -> str | None:
    """Where there are no clicks, repeat the carts, or else the purchases, as clicks. Returns which it was."""
    kinds = {kind for origin in origins for kind in origin.kinds}
    if not kinds or "click" in kinds:
        return None
    kind = "cart" if "cart" in kinds else "purchase"
    space.run(f"""
        INSERT INTO events SELECT * REPLACE ('click' AS event, NULL AS value, NULL AS revenue)
        FROM events WHERE event = '{kind}' AND {sources([origin.index for origin in origins])}""")
    return kind


def sample_impressions(space: Workspace, origins: Sequence[Origin], negatives: int) -> None:
    """Give each click a request that shows its item among others. Clicks at one instant share a request.

    Half of the others are drawn by their clicks so far, which makes them hard. The rest are drawn evenly
    from all items: otherwise popularity would predict nothing, and an item never clicked would always be
    the positive. Draws are hashes of the content, so they do not depend on the order of the rows.
    """
    chosen = sources([origin.index for origin in origins])
    space.run(f"""
        UPDATE events SET request_id = CASE WHEN event = 'click' THEN 'sampled/' || {DERIVED_REQUEST_ID} END
        WHERE {chosen};

        CREATE TABLE positives AS
        SELECT *, row_number() OVER (ORDER BY timestamp, request_id, item_id) - 1 AS _number,
            count(*) OVER (ORDER BY timestamp) AS _so_far
        FROM (
            SELECT DISTINCT ON (request_id, item_id) * FROM events WHERE event = 'click' AND {chosen}
            ORDER BY request_id, item_id, events
        );

        CREATE TABLE pool AS
        SELECT item_id, row_number() OVER (ORDER BY item_id) - 1 AS number
        FROM (SELECT item_id FROM items UNION SELECT item_id FROM positives);

        INSERT INTO events BY NAME
        WITH draws AS (
            SELECT request_id, _so_far, hash(concat_ws(' ', request_id, item_id, turn)) AS chance,
                (_number + turn) % 2 = 0 AS by_clicks
            FROM positives, range({negatives}) AS turns(turn)
        ), shown AS (
            SELECT request_id, item_id FROM positives
            UNION SELECT draws.request_id, item_id FROM draws
                JOIN positives ON _number = (chance % draws._so_far::UBIGINT)::BIGINT WHERE by_clicks
            UNION SELECT request_id, item_id FROM draws
                JOIN pool ON number = (chance % (SELECT count(*) FROM pool)::UBIGINT)::BIGINT WHERE NOT by_clicks
        ), heads AS (
            SELECT DISTINCT ON (request_id) * EXCLUDE (item_id, _number, _so_far) FROM positives
            ORDER BY request_id, _number
        )
        SELECT * REPLACE ('impression' AS event, true AS sampled, NULL AS value, NULL AS revenue, NULL AS position)
        FROM heads JOIN shown USING (request_id);

        DROP TABLE positives; DROP TABLE pool""")
