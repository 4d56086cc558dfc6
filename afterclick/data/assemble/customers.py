"""Making a log's customers ready for the features, which join their visitors."""

import numpy as np
import pyarrow as pa

from afterclick.data.customers import LOGIN
from afterclick.data.workspace import Workspace


def set_logins_apart(space: Workspace) -> None:
    """Move the server's from `events` to `logins`. They are stored with the log, and count as no events."""
    space.run(f"""
        CREATE TABLE logins AS
        SELECT timestamp, received_at, event, user_id, customer_id FROM events WHERE event = '{LOGIN}';
        DELETE FROM events WHERE event = '{LOGIN}'""")


def name_visitors(space: Workspace) -> list[str]:
    """Give each customer a visitor for their events that have none. Returns a note, if there are any."""
    space.run("""
        UPDATE events SET user_id = 'customer:' || customer_id
        WHERE user_id IS NULL AND customer_id IS NOT NULL""")
    if not (customers := space.value("SELECT count(DISTINCT customer_id) FROM events")):
        return []
    return [
        f"{customers:,} customers have histories across their devices. A request with a customer_id reads "
        "the customer's, and one without reads the visitor's own."
    ]


def group_visitors(space: Workspace) -> None:
    """Fill `groups` with each linked visitor and their `_group`, which all with a customer in common share.

    A partition holds whole groups, and so all that a customer's history and each of their visitors' needs.
    """
    from scipy.sparse import coo_array, csgraph  # late: slow to import

    links = space.db.execute("""
        SELECT user_id, dense_rank() OVER (ORDER BY user_id) - 1 AS visitor,
            dense_rank() OVER (ORDER BY customer_id) - 1 AS customer
        FROM (SELECT user_id, customer_id FROM events UNION SELECT user_id, customer_id FROM logins)
        WHERE user_id IS NOT NULL AND customer_id IS NOT NULL""").to_arrow_table()
    size, visitors = len(links), links["visitor"].to_numpy()
    edges = np.ones(size, bool), (visitors, size + links["customer"].to_numpy())
    _, labels = csgraph.connected_components(coo_array(edges, (2 * size + 1,) * 2), directed=False)
    space.db.register("labelled", pa.table({"user_id": links["user_id"], "label": labels[visitors]}))
    space.run("""
        CREATE TABLE groups AS
        SELECT DISTINCT user_id, min(user_id) OVER (PARTITION BY label) AS _group FROM labelled""")
    space.db.unregister("labelled")
