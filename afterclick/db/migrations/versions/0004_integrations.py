"""What `ingest` keeps, and the stamps by which `export-log` finds what has changed."""

import sqlalchemy as sa
from alembic import op

from afterclick.clock import wall_clock

revision = "0004"
down_revision = "0003"

_SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def upgrade() -> None:
    _add_rounds()
    op.add_column("forgotten", sa.Column("forgotten_at", sa.BigInteger(), nullable=True))
    op.execute(f"UPDATE forgotten SET forgotten_at = {wall_clock()}")  # the latest that it can have been
    op.create_table(
        "rejects",
        sa.Column("id", _SERIAL, primary_key=True),
        sa.Column("topic", sa.Text(), nullable=False),
        *(
            sa.Column(name, sa.BigInteger(), nullable=False)
            for name in ("partition", "offset", "rejected_at")
        ),
        sa.Column("reason", sa.Text(), nullable=False),
        sa.Column("content", sa.Text(), nullable=True),
        sa.UniqueConstraint("topic", "partition", "offset", name="rejects_by_place"),
    )
    op.create_table(
        "named_clicks",
        sa.Column("id", _SERIAL, primary_key=True),
        *(
            sa.Column(name, sa.BigInteger(), nullable=False)
            for name in ("pair", "click", "name", "timestamp")
        ),
        *(sa.Column(name, sa.BigInteger(), nullable=True) for name in ("request", "repeats")),
    )
    op.create_index("named_clicks_by_pair", "named_clicks", ["pair"])


def _add_rounds() -> None:
    op.add_column("requests", sa.Column("stored_round", sa.BigInteger(), nullable=False, server_default="0"))
    op.create_index("requests_by_round", "requests", ["stored_round"])
    changed = sa.text("changed_round IS NOT NULL")
    for table in ("events", "orders"):
        op.add_column(table, sa.Column("changed_round", sa.BigInteger(), nullable=True))
        op.create_index(
            f"{table}_by_change", table, ["changed_round"], sqlite_where=changed, postgresql_where=changed
        )
    op.execute("UPDATE orders SET changed_round = 0 WHERE refunded > 0")
