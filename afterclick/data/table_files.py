"""Write a table for the user, as Parquet or as CSV that a spreadsheet can safely open."""

import orjson
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from afterclick.errors import InputError
from afterclick.storage import Location


def check_suffix(file: Location) -> None:
    if not file.name.lower().endswith((".parquet", ".csv")):
        raise InputError(f"Cannot write {file.url}: its name must end in .parquet or .csv.")


def write_table(batches: pa.RecordBatchReader, file: Location) -> int:
    """The file appears whole or not at all. Returns the number of rows."""
    is_csv, rows = file.name.lower().endswith(".csv"), 0
    convert = _for_spreadsheets if is_csv else pa.table
    schema = convert(batches.schema.empty_table()).schema
    with file.writing() as stream, (csv.CSVWriter if is_csv else pq.ParquetWriter)(stream, schema) as writer:
        for batch in batches:
            writer.write_table(convert(batch))
            rows += len(batch)
    return rows


def _for_spreadsheets(table: pa.Table | pa.RecordBatch) -> pa.Table:
    return pa.table(
        [_cells(column) for column in table.columns], _cells(pa.array(table.column_names)).tolist()
    )


def _cells(column: pa.Array | pa.ChunkedArray) -> pa.Array | pa.ChunkedArray:
    """Lists become JSON, and text that a spreadsheet would run as a formula gets an apostrophe."""
    if pa.types.is_list(column.type):
        return pa.array([None if c is None else orjson.dumps(c) for c in column.to_pylist()], pa.string())
    if pa.types.is_string(column.type):
        return pc.replace_substring_regex(column, r"^(\s*[=+\-@]|[\t\r])", r"'\1", max_replacements=1)
    return column
