"""Named NumPy arrays in one Arrow file, which readers map into memory without copying."""

import json
from collections.abc import Mapping
from typing import Any

import pyarrow as pa

from afterclick.errors import AfterclickError
from afterclick.features.native.compiled import Array

FORMAT_VERSION = 1


def write_arrays(stream: pa.NativeFile, arrays: Mapping[str, Array], header: Mapping[str, Any]) -> None:
    columns = {
        name: pa.LargeListArray.from_arrays([0, array.size], array.ravel()) for name, array in arrays.items()
    }
    shapes = {name: array.shape for name, array in arrays.items()}
    about = json.dumps({"format": FORMAT_VERSION, "shapes": shapes, "header": header})
    table = pa.table(columns, metadata={"afterclick": about})
    with pa.ipc.new_file(stream, table.schema) as writer:
        writer.write_table(table)


def read_arrays(content: pa.Buffer | bytes) -> tuple[dict[str, Array], dict[str, Any]]:
    table = pa.ipc.open_file(content).read_all()
    about = json.loads(table.schema.metadata[b"afterclick"])
    if about["format"] > FORMAT_VERSION:
        raise AfterclickError(
            f"These features have format {about['format']}; upgrade afterclick to read them."
        )
    arrays = {
        name: table[name].chunk(0).values.to_numpy(zero_copy_only=False).reshape(shape)
        for name, shape in about["shapes"].items()
    }
    return arrays, about["header"]


def under(arrays: Mapping[str, Array], prefix: str) -> dict[str, Array]:
    """Those whose names start with the prefix, by the rest of their names."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
