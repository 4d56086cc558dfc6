"""Leaving forgotten users out of a run, though the files still hold them."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from afterclick.data.assemble.requests import SERVER
from afterclick.data.customers import customer_history_sql, taken_over_sql, with_logins
from afterclick.data.workspace import Workspace


class Forgotten(NamedTuple):
    digests: Sequence[str] = ()  # SHA-256 of each visitor's or customer's history id, in hex
    through: int = -1  # the number of the last time that one was forgotten


NOBODY = Forgotten()

_PLACED = with_logins(f"""
    SELECT rowid AS row, user_id, if(event <> 'refund', customer_id, NULL) AS customer_id,
        customer_id AS named, timestamp AS known_at, timestamp AS time
    FROM events WHERE _source <> {SERVER} AND user_id IN (FROM forgotten_devices)""")
# On a device that others share, an event without a customer goes if the login before or after it does.
_OF_CUSTOMERS = f"""
    CREATE TABLE forgotten_customers AS FROM (SELECT DISTINCT customer_id FROM events)
    WHERE sha256({customer_history_sql("customer_id")}) IN (FROM digests);
    CREATE TABLE taken_over AS FROM (SELECT DISTINCT user_id FROM events)
    WHERE sha256({taken_over_sql("user_id")}) IN (FROM digests);
    CREATE TABLE forgotten_devices AS
    FROM taken_over UNION SELECT user_id FROM events SEMI JOIN forgotten_customers USING (customer_id);
    CREATE TABLE forgotten_rows AS SELECT row FROM ({_PLACED}) WHERE named IS NULL AND (
        last_customer IN (FROM forgotten_customers) OR next_customer IN (FROM forgotten_customers)
        OR (next_customer IS NULL AND user_id IN (FROM taken_over)))"""


def drop_forgotten(space: Workspace, forgotten: Forgotten) -> list[str]:
    """Returns a note, if any were there. What the server holds of them came afterwards, and stays."""
    if not forgotten.digests:
        return []
    space.db.register("digests", pa.table({"digest": forgotten.digests}))
    space.run("""
        CREATE TABLE forgotten AS FROM (SELECT user_id FROM events UNION SELECT user_id FROM users)
        WHERE sha256(user_id) IN (FROM digests);
        DELETE FROM users WHERE user_id IN (FROM forgotten)""")
    space.run(_OF_CUSTOMERS)
    space.db.unregister("digests")
    dropped = space.value(f"""
        DELETE FROM events WHERE _source <> {SERVER} AND (user_id IN (FROM forgotten)
            OR customer_id IN (FROM forgotten_customers) OR rowid IN (FROM forgotten_rows))""")
    return (
        [f"{dropped:,} events of the files belong to forgotten users, and are not used."] if dropped else []
    )
