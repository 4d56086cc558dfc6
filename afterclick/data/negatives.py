"""Make up the impressions of a log that has none."""

from collections.abc import Sequence

from afterclick.data.origins import Origin
from afterclick.data.requests import DERIVED_REQUEST_ID, sources
from afterclick.data.workspace import Workspace


def sample_impressions(space: Workspace, origins: Sequence[Origin], negatives: int) -> str:
    """Give each click a request that shows its item among others. Clicks at one instant share a request.

    Without clicks, the carts or else the purchases are repeated as clicks. Returns the kind that served.
    """
    kinds = {kind for origin in origins for kind in origin.kinds}
    kind = next(kind for kind in ("click", "cart", "purchase") if kind in kinds)
    chosen = sources([origin.index for origin in origins])
    space.run(f"""
        UPDATE events SET request_id = CASE WHEN event = '{kind}' THEN 'sampled/' || {DERIVED_REQUEST_ID} END
        WHERE {chosen}""")
    if kind != "click":
        space.run(f"""
            INSERT INTO events SELECT * REPLACE ('click' AS event, NULL AS value, NULL AS revenue)
            FROM events WHERE event = '{kind}' AND {chosen}""")
    space.run(f"""
        CREATE TABLE positives AS
        SELECT *, row_number() OVER (ORDER BY timestamp, request_id, item_id) - 1 AS _number,
            count(*) OVER (ORDER BY timestamp)::UBIGINT AS _so_far
        FROM (
            SELECT DISTINCT ON (request_id, item_id) * FROM events WHERE event = 'click' AND {chosen}
            ORDER BY request_id, item_id, hash(events)
        )""")
    _show_among_others(space, negatives)
    space.run("DROP TABLE positives")
    return kind


def _show_among_others(space: Workspace, negatives: int) -> None:
    """Half of the others are drawn by their clicks so far, which makes them hard.

    The rest are drawn evenly from all items. Without those, popularity would predict nothing, and an item
    never clicked before would always be the positive. Draws are hashes, so row order changes none.
    """
    space.run(f"""
        INSERT INTO events BY NAME
        WITH pool AS (
            SELECT item_id, row_number() OVER (ORDER BY item_id) - 1 AS _number
            FROM (SELECT item_id FROM items UNION SELECT item_id FROM positives)
        ), draws AS (
            SELECT request_id, (_number + _turn) % 2 = 0 AS by_clicks,
                (hash(concat_ws(' ', request_id, item_id, _turn))
                    % if(by_clicks, _so_far, (SELECT count(*) FROM pool)::UBIGINT))::BIGINT AS _number
            FROM (SELECT request_id, item_id, _number, _so_far FROM positives), range({negatives}) AS _(_turn)
        ), shown AS (
            SELECT request_id, item_id FROM positives
            UNION SELECT draws.request_id, item_id FROM draws JOIN positives USING (_number) WHERE by_clicks
            UNION SELECT request_id, item_id FROM draws JOIN pool USING (_number) WHERE NOT by_clicks
        ), heads AS (
            SELECT DISTINCT ON (request_id) * EXCLUDE (item_id, value, revenue, position, _number, _so_far)
            FROM positives ORDER BY request_id, _number
        )
        SELECT * REPLACE ('impression' AS event, true AS sampled) FROM heads JOIN shown USING (request_id)""")
