"""Make up the impressions of a log that has none."""

from collections.abc import Sequence

from afterclick.config.data import DataConfig
from afterclick.data.assemble.origins import Origin
from afterclick.data.assemble.outliers import crawlers
from afterclick.data.assemble.requests import DERIVED_REQUEST_ID, sources
from afterclick.data.event_kinds import EVENT_KINDS
from afterclick.data.schema import SAMPLED_REQUEST
from afterclick.data.workspace import Workspace


def sample_impressions(space: Workspace, origins: Sequence[Origin], data: DataConfig) -> list[str]:
    """Give each click a request that shows its item among others. Clicks at one instant share a request.

    Without clicks, the next kind that there is, such as carts or else purchases, is repeated as clicks.
    Returns notes on what was done.
    """
    kinds = {kind for origin in origins for kind in origin.kinds}
    kind = next(kind for kind in EVENT_KINDS if kind in kinds and kind != "impression")
    chosen = sources([origin.index for origin in origins])
    _fill_pool(space, has_catalogue=data.items is not None)
    # A click on an item that could not have been drawn would give itself away.
    space.run(f"""
        UPDATE events SET request_id = NULL WHERE request_id IS NOT NULL AND {chosen};
        UPDATE events SET request_id = '{SAMPLED_REQUEST}' || {DERIVED_REQUEST_ID}
        FROM pool WHERE pool.item_id = events.item_id
            AND event = '{kind}' AND _since < timestamp AND {chosen}""")
    if kind != "click":
        space.run(f"""
            INSERT INTO events SELECT * REPLACE ('click' AS event, NULL AS value, NULL AS revenue)
            FROM events WHERE event = '{kind}' AND {chosen}""")
    _show_among_others(space, chosen, data.negatives)
    notes = [f"A source has no impressions, so negatives were sampled for each {kind}."]
    if firsts := space.value(
        f"SELECT count(*) FROM events WHERE event = 'click' AND request_id IS NULL AND {chosen}"
    ):
        notes.append(f"{firsts:,} {kind}s are the first sight of their item, and are only history.")
    return notes


def _fill_pool(space: Workspace, *, has_catalogue: bool) -> None:
    """Number the items in the order they became known: from the start if catalogued, else at first sight.

    A catalogue with no item beyond the log's may have been cut from it, and would tell what is clicked later.
    A crawler makes no item known, or the ids that it makes up could be most of everyone's negatives.
    """
    independent = has_catalogue and space.value(
        "SELECT count(*) > 0 FROM items ANTI JOIN events USING (item_id)"
    )
    space.run(f"""
        CREATE TABLE pool AS
        SELECT item_id, min(timestamp) AS _since, row_number() OVER (ORDER BY _since, item_id) AS _number
        FROM (
            SELECT item_id, timestamp FROM events ANTI JOIN ({crawlers(space)}) USING (user_id)
            UNION ALL SELECT item_id, '-infinity'::TIMESTAMPTZ FROM items WHERE {independent}
        ) GROUP BY item_id""")


def _show_among_others(space: Workspace, chosen: str, negatives: int) -> None:
    """The others are drawn evenly from the items known by then. Draws are hashes, so row order changes none.

    Drawing by popularity would teach a model that an item clicked before is a negative.
    """
    space.run(f"""
        INSERT INTO events BY NAME
        WITH positives AS (
            FROM events WHERE event = 'click' AND request_id IS NOT NULL AND {chosen}
        ), draws AS (
            SELECT request_id, (1 + hash(concat_ws(' ', request_id, item_id, turn)) % size)::BIGINT AS _number
            FROM (SELECT DISTINCT request_id, item_id, timestamp FROM positives)
            ASOF JOIN (SELECT _since, max(_number)::UBIGINT AS size FROM pool GROUP BY 1)
                ON timestamp > _since
            CROSS JOIN range({negatives}) AS _(turn)
        ), shown AS (
            SELECT request_id, item_id FROM positives
            UNION SELECT request_id, item_id FROM draws JOIN pool USING (_number)
        ), heads AS (
            SELECT DISTINCT ON (request_id) * EXCLUDE (item_id, value, revenue, position)
            FROM positives ORDER BY request_id, item_id, hash(positives)
        )
        SELECT * REPLACE ('impression' AS event, true AS sampled) FROM heads JOIN shown USING (request_id)""")
