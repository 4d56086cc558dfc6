"""Store the assembled events as a Log, the same bytes whatever order the rows came in."""

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence

import pyarrow as pa

from afterclick.data.assemble.customers import group_visitors
from afterclick.data.column_types import as_type
from afterclick.data.item_history import HISTORY_FILE
from afterclick.data.quoting import identifier, literal
from afterclick.data.schema import INSTANT, ITEMS, REFUNDS, STORED_EVENTS, USERS
from afterclick.data.workspace import Workspace
from afterclick.progress import Progress
from afterclick.storage import Location

EVENTS_PER_PARTITION = 1_000_000
_CONTEXT_BYTES_PER_PARTITION = 2**28  # vectors can pass the 2 GiB of text that one Arrow array holds
_ROWS_PER_CHUNK = 2**14


def write_tables(
    space: Workspace,
    out: Location,
    context: Sequence[str],
    vectors: Mapping[str, Sequence[str]],
    typed_items: Callable[[pa.Table], pa.Table],
    item_history: pa.Table,
    progress: Progress,
) -> str:
    """Write the view `assembled`, the refunds, items and users. Returns a fingerprint of their content.

    `vectors` names the columns of each table that hold them.
    """
    # An item known only from the log keeps a null `available`, so that it overrides nothing online.
    space.run("""
        UPDATE items SET available = true WHERE available IS NULL;
        INSERT INTO items (item_id)
        FROM (SELECT item_id FROM events UNION SELECT trigger_id FROM events WHERE trigger_id IS NOT NULL)
        ANTI JOIN items USING (item_id)""")
    content = _write_events(space, out / "events", context, progress)
    hashes = [content]
    for table, schema in (("items", ITEMS), ("users", USERS), ("refunds", REFUNDS)):
        order = "ALL" if table == "refunds" else "1"
        rows = _fetch(space, f"FROM {table} ORDER BY {order}", schema, vectors.get(table, ()))
        (out / f"{table}.parquet").write_parquet(typed_items(rows) if table == "items" else rows)
        hashes.append(_content_hash(space, table))
    (out / HISTORY_FILE).delete()
    if len(item_history):
        (out / HISTORY_FILE).write_parquet(item_history)
        space.db.register("item_history", item_history)
        hashes.append(_content_hash(space, "item_history"))
    return hashlib.sha256(repr(hashes).encode()).hexdigest()[:16]


def _fetch(space: Workspace, query: str, schema: pa.Schema, vectors: Sequence[str]) -> pa.Table:
    """Vectors are read a chunk at a time, since their text is far larger than they are."""

    def converted(chunk: pa.Table) -> pa.Table:
        chunk = _cast(chunk, schema)
        for name in vectors:
            chunk = chunk.set_column(
                chunk.column_names.index(name), name, as_type(chunk[name], "list of numbers")
            )
        return chunk

    batches = space.db.execute(query).to_arrow_reader(_ROWS_PER_CHUNK)
    chunks = [converted(pa.table(batch)) for batch in batches]
    return pa.concat_tables(chunks) if chunks else converted(batches.schema.empty_table())


def _write_events(space: Workspace, out: Location, context: Sequence[str], progress: Progress) -> int:
    # A power of two, so that users stay in their partitions until the log has doubled.
    lengths = [f"coalesce(sum(strlen({identifier(name)})), 0)" for name in context]
    events, *sizes = space.row(f"SELECT {', '.join(['count(*)', *lengths])} FROM events")
    needed = max(1, events / EVENTS_PER_PARTITION, sum(sizes) / _CONTEXT_BYTES_PER_PARTITION)
    count = 2 ** math.ceil(math.log2(needed))
    columns = ", ".join(map(identifier, [*STORED_EVENTS.names, *context]))
    scratch = space.folder / "partitions"
    group_visitors(space)
    space.run(f"""
        SET preserve_insertion_order = false;
        COPY (
            SELECT {columns}, hash(coalesce(_group, user_id, request_id, item_id)) % {count} AS _partition
            FROM (FROM assembled UNION ALL BY NAME FROM logins) LEFT JOIN groups USING (user_id)
        ) TO {literal(str(scratch))} (FORMAT parquet, PARTITION_BY _partition);
        SET preserve_insertion_order = true;
        DROP VIEW assembled; DROP TABLE events""")
    out.delete()
    content, folders = 0, sorted(scratch.iterdir())
    for done, folder in enumerate(folders):
        progress("Storing the log", done, len(folders))
        rows = f"read_parquet({literal(f'{folder}/*.parquet')}, hive_partitioning = false)"
        table = space.db.execute(f"FROM {rows} AS _row ORDER BY timestamp, hash(_row)").to_arrow_table()
        number = int(folder.name.rpartition("=")[2])
        (out / f"{number:05d}.parquet").write_parquet(_cast(table, STORED_EVENTS))
        content += _content_hash(space, rows)
    progress("Storing the log", len(folders), len(folders))
    return content


def _content_hash(space: Workspace, rows: str) -> int:
    return int(space.value(f"SELECT coalesce(sum(hash(_row)), 0) FROM {rows} AS _row"))


def _cast(table: pa.Table, schema: pa.Schema) -> pa.Table:
    """Other columns follow the schema's."""
    others = list(table.schema)[len(schema) :]
    extras = [(f.name, INSTANT if pa.types.is_timestamp(f.type) else pa.string()) for f in others]
    return table.cast(pa.schema([*schema, *extras]))
