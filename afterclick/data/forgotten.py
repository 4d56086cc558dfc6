"""Leaving forgotten users out of a run, though the files still hold them."""

from collections.abc import Sequence
from typing import NamedTuple

import pyarrow as pa

from afterclick.data.assemble.requests import SERVER
from afterclick.data.workspace import Workspace


class Forgotten(NamedTuple):
    digests: Sequence[str] = ()  # SHA-256 of each user's id, in hex
    through: int = -1  # the number of the last time that one was forgotten


NOBODY = Forgotten()


def drop_forgotten(space: Workspace, forgotten: Forgotten) -> list[str]:
    """Returns a note, if any were there. What the server holds of them came afterwards, and stays."""
    if not forgotten.digests:
        return []
    space.db.register("digests", pa.table({"digest": forgotten.digests}))
    space.run("""
        CREATE TABLE forgotten AS FROM (SELECT user_id FROM events UNION SELECT user_id FROM users)
        WHERE sha256(user_id) IN (FROM digests);
        DELETE FROM users WHERE user_id IN (FROM forgotten)""")
    space.db.unregister("digests")
    dropped = space.value(f"DELETE FROM events WHERE _source <> {SERVER} AND user_id IN (FROM forgotten)")
    return (
        [f"{dropped:,} events of the files belong to forgotten users, and are not used."] if dropped else []
    )
