"""SQL over Arrow tables."""

import pyarrow as pa


def query(sql: str, **tables: pa.Table) -> pa.Table:
    import duckdb  # late: training reads features on machines that lack it

    with duckdb.cursor() as connection:
        for name, table in tables.items():
            connection.register(name, table)
        return connection.sql(sql).to_arrow_table()
