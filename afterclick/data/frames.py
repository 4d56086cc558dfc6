"""Ids from a user's data frame."""

import pandas as pd
import pyarrow as pa


def text_column(frame: pd.DataFrame, name: str) -> pa.Array:
    if name not in frame:
        return pa.nulls(len(frame), pa.string())
    # convert_dtypes turns 17850.0 back into 17850, and Arrow spells the rest as the log's reader does.
    column = frame[name].convert_dtypes()
    if column.dtype == object:  # text mixed with numbers, as pandas reads codes such as 85123A and 71053
        column = column.astype("string").str.replace(r"^(\d+)\.0$", r"\1", regex=True)
    return pa.array(column).cast(pa.string())
