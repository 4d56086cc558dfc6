"""Which files a path, folder or glob stands for, and which of them are not read."""

import glob
import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import unquote

from afterclick.config.data import DATA_FILE
from afterclick.data.read.streams import open_bytes, reading_file
from afterclick.errors import InputError

# What marks the folder of a table that keeps deleted and replaced rows in its files.
TABLE_FORMATS = {"_delta_log/*": "Delta", "metadata/*.metadata.json": "Iceberg", ".hoodie/*": "Hudi"}

BOOKKEEPING = "holds no rows"
_BOOKKEEPING = re.compile(r"[_.~]|(readme|licen[cs]e|manifest)\b|thumbs\.db|desktop\.ini", re.IGNORECASE)
_ROTATION = re.compile(r"([-._]\d[\d_-]*)?(\.(gz|zst|bz2))?$", re.IGNORECASE)
_EXTENSION = re.compile(r"(\.(?!log$)[a-z]+|~)$", re.IGNORECASE)


@dataclass
class Listing:
    files: list[Path] = field(default_factory=list)
    skipped: dict[Path, str] = field(default_factory=dict)  # each with its reason


def list_files(pattern: str) -> Listing:
    """In name order. A file that is named outright is always read."""
    if Path(pattern).is_file():
        return Listing([Path(pattern)])
    exact = Path(pattern).exists()
    matches = [pattern] if exact else sorted(glob.glob(pattern, recursive=True))  # noqa: PTH207
    if not matches:
        raise InputError(f"{pattern}: no such file.")
    root = Path(pattern) if exact else next(p for p in Path(pattern).parents if not glob.has_magic(str(p)))
    # A glob such as *.dat or _part* has said which names it wants.
    any_name = exact or Path(pattern).name.startswith("*")
    any_extension = exact or pattern.endswith("*")
    listing = Listing()
    with reading_file(pattern):
        for match in map(Path, matches):
            for path in _walk(match):
                *folders, name = path.relative_to(root).parts
                if any(map(_is_hidden, folders)) or ((any_name or path != match) and _is_bookkeeping(path)):
                    listing.skipped[path] = BOOKKEEPING
                elif not path.is_file():
                    listing.skipped[path] = "is a broken link, or no file"
                elif (any_extension or path != match) and not _may_be_data(name):
                    listing.skipped[path] = "has another extension"
                else:
                    listing.files.append(path)
    listing.files = list(dict.fromkeys(listing.files))
    _refuse_table_formats(pattern, listing.files)
    _skip_copies(listing)
    if not listing.files:
        others = "".join(f" {path.name} {reason}." for path, reason in list(listing.skipped.items())[:3])
        raise InputError(f"{pattern} has no data files.{others} Name one, or give a glob such as *.dat.")
    return listing


def partitions(file: Path) -> dict[str, str | None]:
    """The columns that Hive and Spark keep in folder names, such as event=click."""
    pairs = (unquote(part).split("=", 1) for part in file.parent.parts if "=" in part)
    return {key: None if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs if key}


def _walk(path: Path, above: frozenset[Path] = frozenset()) -> Iterator[Path]:
    """A hidden folder stands for all that it holds."""
    if not path.is_dir() or (above and _is_hidden(path.name)):
        yield path
    elif (real := path.resolve()) not in above:
        for child in sorted(path.iterdir()):
            yield from _walk(child, above | {real})


def _is_hidden(folder: str) -> bool:
    return folder.startswith(("_", ".")) and "=" not in folder


def _is_bookkeeping(path: Path) -> bool:
    return bool(_BOOKKEEPING.match(path.name)) or path.suffix == ".crc"


def _may_be_data(name: str) -> bool:
    """Such as events.jsonl.2.gz, events.log, or a warehouse's 0001_part_00."""
    stem = _ROTATION.sub("", name, count=1)
    return bool(DATA_FILE.search(stem)) or not _EXTENSION.search(stem)


def _refuse_table_formats(pattern: str, files: list[Path]) -> None:
    for folder in sorted({folder for file in files for folder in file.parents}):
        for marker, kind in TABLE_FORMATS.items():
            if os.access(folder, os.R_OK) and any(folder.glob(marker)):
                raise InputError(
                    f"{pattern} is in a table of the {kind} format, whose folder also holds deleted and "
                    "replaced rows. Export the table to a folder of plain Parquet files, and name that."
                )


def _skip_copies(listing: Listing) -> None:
    """A second download, or a file beside its gzipped self, would count each event twice."""
    alike = defaultdict(list)
    for file in listing.files:
        with reading_file(str(file)), open_bytes(file) as stream:
            alike[file.parent, hash(stream.read(4096))].append(file)
    for files in (files for files in alike.values() if len(files) > 1):
        originals: dict[bytes, Path] = {}
        for file in files:
            with reading_file(str(file)), open_bytes(file) as stream:
                original = originals.setdefault(hashlib.file_digest(stream, "sha256").digest(), file)
            if original != file:
                listing.skipped[file] = f"is a copy of {original.name}"
    listing.files = [file for file in listing.files if file not in listing.skipped]
