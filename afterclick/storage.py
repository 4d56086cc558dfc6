"""Files in a local folder, in S3, or on any other Arrow filesystem."""

import json
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow import fs


@cache
def _remote_filesystem(bucket_url: str) -> tuple[fs.FileSystem, str]:
    filesystem, root = fs.FileSystem.from_uri(bucket_url)
    return filesystem, root


@dataclass(frozen=True)
class Location:
    """A file or folder, named by a local path or a URL such as s3://bucket/prefix."""

    url: str

    def __truediv__(self, name: str) -> "Location":
        return Location(f"{self.url.rstrip('/')}/{name}")

    @property
    def name(self) -> str:
        return self.url.rstrip("/").rpartition("/")[2]

    @property
    def is_local(self) -> bool:
        return "://" not in self.url or self.url.startswith("file://")

    def resolve(self) -> tuple[fs.FileSystem, str]:
        """The Arrow filesystem, and this location's path on it."""
        if self.is_local:
            return fs.LocalFileSystem(), str(Path(self.url.removeprefix("file://")).absolute())
        scheme, _, rest = self.url.partition("://")
        bucket, _, key = rest.partition("/")
        filesystem, root = _remote_filesystem(f"{scheme}://{bucket}")
        return filesystem, f"{root}/{key}".rstrip("/")

    def exists(self) -> bool:
        filesystem, path = self.resolve()
        return bool(filesystem.get_file_info(path).type != fs.FileType.NotFound)

    def children(self) -> list["Location"]:
        filesystem, path = self.resolve()
        entries = filesystem.get_file_info(fs.FileSelector(path, allow_not_found=True))
        return [self / name for name in sorted(e.base_name for e in entries) if not name.startswith(".")]

    def delete(self) -> None:
        filesystem, path = self.resolve()
        kind = filesystem.get_file_info(path).type
        if kind == fs.FileType.Directory:
            filesystem.delete_dir(path)
        elif kind == fs.FileType.File:
            filesystem.delete_file(path)

    def move(self, target: "Location") -> None:
        """A file, within its filesystem. An object store copies it and then deletes it."""
        (filesystem, path), (_, target_path) = self.resolve(), target.resolve()
        if self.is_local:
            Path(target_path).parent.mkdir(parents=True, exist_ok=True)
        filesystem.move(path, target_path)

    @contextmanager
    def writing(self) -> Iterator[pa.NativeFile]:
        """A stream whose content appears whole, or not at all."""
        filesystem, path = self.resolve()
        if not self.is_local:
            # An object store commits on close, even after an error, so nothing is sent until all is there.
            buffer = pa.BufferOutputStream()
            yield buffer
            with filesystem.open_output_stream(path, compression=None) as stream:
                stream.write(buffer.getvalue())
            return
        target = Path(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid.uuid4().hex}")
        try:
            with pa.OSFile(str(partial), "wb") as stream:
                yield stream
                os.fsync(stream.fileno())
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)

    def read_buffer(self) -> pa.Buffer:
        """The whole file. A local one is memory-mapped, so processes share its pages."""
        filesystem, path = self.resolve()
        with pa.memory_map(path) if self.is_local else filesystem.open_input_file(path) as file:
            return file.read_buffer()

    def read_bytes(self) -> bytes:
        return bytes(self.read_buffer().to_pybytes())

    def write_bytes(self, content: bytes) -> None:
        with self.writing() as stream:
            stream.write(content)

    def read_json(self) -> Any:
        return json.loads(self.read_bytes())

    def write_json(self, content: object) -> None:
        self.write_bytes(json.dumps(content, indent=1).encode())

    def read_parquet(self, columns: list[str] | None = None) -> pa.Table:
        filesystem, path = self.resolve()
        return pq.read_table(path, columns=columns, filesystem=filesystem)

    def write_parquet(self, table: pa.Table) -> None:
        with self.writing() as stream:
            pq.write_table(table, stream)

    def read_arrow(self) -> pa.Table:
        return pa.ipc.open_file(self.read_buffer()).read_all()

    def write_arrow(self, table: pa.Table) -> None:
        with self.writing() as stream, pa.ipc.new_file(stream, table.schema) as writer:
            writer.write_table(table)
