"""Customers, orders and refunds. Purchases that are still in the database can be refunded from now on."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

# Each purchase made one order, and retention takes the oldest events, so a user's last ones pair up.
_DESCRIBE_ORDERS = """
    UPDATE orders SET event = sale.id, item_id = sale.item_id, request_id = sale.request_id
    FROM (
        SELECT id, user_id, row_number() OVER (PARTITION BY user_id ORDER BY id DESC) AS place FROM orders
    ) AS numbered JOIN (
        SELECT id, user_id, item_id, coalesce(value, 0) AS value,
            CASE WHEN requested_at IS NULL THEN credited_to ELSE request_id END AS request_id,
            row_number() OVER (PARTITION BY user_id ORDER BY id DESC) AS place
        FROM events WHERE event = 'purchase'
    ) AS sale USING (user_id, place)
    WHERE orders.id = numbered.id AND orders.value = sale.value"""


def upgrade() -> None:
    for name in ("order_id", "customer_id"):
        op.add_column("events", sa.Column(name, sa.Text(), nullable=True))
    _index_where_given("events_by_customer", "events", "customer_id", "id")
    op.create_table(
        "joined_histories",
        sa.Column("event", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("customer_id", sa.Text(), nullable=False),
        sa.Column("received_at", sa.BigInteger(), nullable=False),
        sa.Column("history", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("event"),
    )
    _add_refunds()


def _add_refunds() -> None:
    for table in ("user_days", "totals"):
        op.add_column(table, sa.Column("refunds", sa.BigInteger(), nullable=False, server_default="0"))
    for table in ("user_days", "totals", "orders"):
        op.add_column(table, sa.Column("refunded", sa.Double(), nullable=False, server_default="0"))
    op.add_column("orders", sa.Column("event", sa.BigInteger(), nullable=True))
    for name in ("item_id", "order_id", "customer_id", "request_id"):
        op.add_column("orders", sa.Column(name, sa.Text(), nullable=True))
    op.execute(_DESCRIBE_ORDERS)
    op.create_index("orders_by_user", "orders", ["user_id", "event"])
    op.create_table(
        "waiting_refunds",
        sa.Column("event", sa.BigInteger(), autoincrement=False, nullable=False),
        sa.Column("user_id", sa.Text(), nullable=False),
        sa.Column("order_id", sa.Text(), nullable=True),
        sa.Column("customer_id", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("event"),
    )
    op.create_index("waiting_refunds_by_user", "waiting_refunds", ["user_id"])
    for table in ("orders", "waiting_refunds"):
        _index_where_given(f"{table}_by_order", table, "order_id")
        _index_where_given(f"{table}_by_customer", table, "customer_id")


def _index_where_given(name: str, table: str, *columns: str) -> None:
    is_given = sa.text(f"{columns[0]} IS NOT NULL")
    op.create_index(name, table, columns, sqlite_where=is_given, postgresql_where=is_given)
