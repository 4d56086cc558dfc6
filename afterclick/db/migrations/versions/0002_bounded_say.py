"""Which versions served each group, and what it takes to count each event once. No stored event changes."""

from collections import Counter

import sqlalchemy as sa
from alembic import op

from afterclick.clock import DAY
from afterclick.eventlog.request_ids import read_request_id

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_version_days()
    _index_identities()
    op.add_column("forgotten", sa.Column("number", sa.Integer(), nullable=False, server_default="0"))
    op.add_column("forgotten", sa.Column("user_key", sa.BigInteger(), nullable=True))
    op.create_table(
        "archived_events",
        sa.Column("digest", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.PrimaryKeyConstraint("digest"),
        sqlite_with_rowid=False,
    )
    op.execute(
        "INSERT INTO variables "
        "SELECT 'clicks_counted_through', CAST(coalesce(max(id), 0) AS TEXT) FROM events"
    )


def _index_identities() -> None:
    request = "CASE WHEN event IN ('impression', 'click') THEN 'r' || request_id END"
    prefix = sa.text(f"substr(coalesce({request}, 'e' || event_id), 1, 32)")
    op.drop_index("events_by_event_id", "events")
    op.create_index("events_by_identity", "events", ["user_id", prefix, "event", "item_id"])


def _add_version_days() -> None:
    table = op.create_table(
        "version_days",
        sa.Column("period", sa.Integer(), nullable=False),
        sa.Column("day", sa.Integer(), nullable=False),
        sa.Column("holdout", sa.Text(), nullable=False),
        sa.Column("model", sa.Text(), nullable=False),
        sa.Column("requests", sa.BigInteger(), nullable=False),
        sa.PrimaryKeyConstraint("period", "day", "holdout", "model"),
        sqlite_with_rowid=False,
    )
    requests = Counter[tuple[int, int, str, str]]()
    recorded = sa.text("SELECT request_id, user_id FROM requests").execution_options(yield_per=10_000)
    for request_id, user_id in op.get_bind().execute(recorded):
        served = read_request_id(request_id, user_id)
        requests[served.period, served.requested_at // DAY, served.holdout or "", served.model] += 1
    op.bulk_insert(table, [dict(zip(table.c.keys(), (*key, n), strict=True)) for key, n in requests.items()])
