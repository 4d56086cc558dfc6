"""A file's bytes and text, unzipped."""

import errno
import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from afterclick.errors import InputError

MAX_LINE = 2_000_000  # characters

_COMPRESSIONS = {rb"\x1f\x8b": "gzip", rb"\x28\xb5\x2f\xfd": "zstd", rb"BZh\d1AY&SY": "bz2"}


@contextmanager
def reading_file(name: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno == errno.ENOSPC:
            raise
        raise InputError(f"Cannot read {name}: {error}") from error


def open_bytes(file: Path) -> pa.NativeFile:
    with file.open("rb") as raw:
        start = raw.read(10)
    return pa.input_stream(
        file, next((c for magic, c in _COMPRESSIONS.items() if re.match(magic, start)), None)
    )


def text_blocks(file: Path, encoding: str) -> Iterator[str]:
    """The text with one kind of line end. Each block ends a line, unless that line is over MAX_LINE long."""
    with io.TextIOWrapper(open_bytes(file), encoding) as text:
        while block := text.read(MAX_LINE):
            block += (rest := text.readline(MAX_LINE))
            if len(rest) < MAX_LINE and not block.endswith("\n"):
                block += "\n"
            # Files that were joined end to end have a byte-order mark at each seam.
            yield re.sub("(?m)^\ufeff", "", block) if "\ufeff" in block else block


def whole_lines(blocks: Iterator[str], name: str) -> Iterator[str]:
    for block in blocks:
        if not block.endswith("\n"):
            raise InputError(f"{name} has a line of more than {MAX_LINE:,} characters.")
        yield block
