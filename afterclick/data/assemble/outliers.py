"""Keeping any one user from dominating the examples that a model learns from and is judged on.

The limits follow what the log's other users do, so they suit a news site as well as a quiet shop.
"""

import numpy as np

from afterclick.clock import DAY
from afterclick.data.workspace import Workspace

# What is limited, with the lowest limits that it may have on impressions and on clicks.
_GROUPINGS = {"user_id": (200, 20), "user_id, day": (200, 20), "user_id, item_id": (20, 5)}
_LOWEST_ITEM_LIMIT = 500  # on different items
_TIMES_THE_BUSY = 6  # a limit is this many times what a busy user has; at 3, real shoppers reach it
_BUSY_SHARE, _FEWEST_BUSY = 0.01, 10  # so that several robots cannot set the limit for each other


def set_aside_outliers(space: Workspace) -> tuple[int, int]:
    """Fill `set_aside` with rows of impressions, and take the requests that have no others out of `requests`.

    A user who passes a limit by some factor keeps a random share of one over its square. So a keen shopper
    loses little, a robot nearly everything, and which impressions go does not depend on their labels.
    Returns the numbers of impressions and of users.
    """
    space.run(f"""
        CREATE TABLE named AS
        SELECT events.rowid AS row, hash(user_id) AS user_id, hash(item_id) AS item_id,
            epoch_us(timestamp) // {DAY} AS day, clicked IS true AS clicked,
            hash(concat(request_id, ' ', item_id)) / 2 ** 64 AS draw
        FROM events LEFT JOIN labels USING (request_id, item_id)
        WHERE event = 'impression' AND user_id IS NOT NULL;
        CREATE TABLE set_aside (row BIGINT)""")
    for grouping in _GROUPINGS:
        space.run(f"""
            INSERT INTO set_aside SELECT row FROM named JOIN ({_excess(space, grouping)}) USING ({grouping})
            WHERE draw * factor ** 2 >= 1 AND row NOT IN (FROM set_aside)""")
    impressions, users = space.row(
        "SELECT count(*), count(DISTINCT user_id) FROM named SEMI JOIN set_aside USING (row)"
    )
    space.run("DROP TABLE named; DROP TABLE sizes")
    if impressions:
        space.run("""
            DELETE FROM requests WHERE (request_id, size) IN (
                SELECT request_id, count(*) FROM events WHERE rowid IN (FROM set_aside) GROUP BY 1)""")
    return impressions, users


def crawlers(space: Workspace) -> str:
    """A query for the users who have events on far more items than busy users do."""
    amounts = (
        "SELECT user_id, count(DISTINCT item_id) AS amount FROM events WHERE user_id IS NOT NULL GROUP BY 1"
    )
    return f"SELECT user_id FROM ({amounts}) WHERE amount > {_limit(space, amounts, _LOWEST_ITEM_LIMIT)}"


def _excess(space: Workspace, grouping: str) -> str:
    """A query for the groups that are over a limit, and the `factor` by which they are."""
    space.run(f"""
        CREATE OR REPLACE TABLE sizes AS
        SELECT {grouping}, count(*) AS impressions, count(*) FILTER (clicked) AS clicks
        FROM named GROUP BY ALL""")
    # Each user is measured by their largest group, so that a robot's many days or items count as one.
    factors = [
        f"{measure} / {_limit(space, f'SELECT max({measure}) AS amount FROM sizes GROUP BY user_id', lowest)}"
        for measure, lowest in zip(("impressions", "clicks"), _GROUPINGS[grouping], strict=True)
    ]
    return f"SELECT {grouping}, greatest({', '.join(factors)}) AS factor FROM sizes WHERE factor > 1"


def _limit(space: Workspace, amounts: str, lowest: int) -> int:
    """`amounts` is a query with an `amount` for each user."""
    ordered = np.sort(space.db.execute(f"SELECT amount FROM ({amounts})").fetchnumpy()["amount"])[::-1]
    busier = min(max(int(len(ordered) * _BUSY_SHARE), _FEWEST_BUSY), len(ordered) // 2)
    return max(_TIMES_THE_BUSY * int(ordered[busier:].max(initial=0)), lowest)
