"""Which versions served each group."""

from collections import Counter

import sqlalchemy as sa
from alembic import op

from afterclick.clock import DAY
from afterclick.store.request_ids import read_request_id

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _add_version_days()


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
