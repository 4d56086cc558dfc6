"""Move the files that a config names between this machine and storage."""

import re
import uuid
from fnmatch import fnmatchcase
from pathlib import Path
from urllib.parse import urlsplit

import httpx
from pyarrow import ArrowException, fs

from afterclick.config.root import Config
from afterclick.data.read.listing import TABLE_FORMATS, list_files
from afterclick.errors import InputError
from afterclick.storage import Location

_FROM_FIRST_WILDCARD = re.compile(r"/([^/]*[*?[].*)$")


def without_secrets(path: str) -> str:
    """A URL can hold a password before its host, and a signature in its query."""
    if "://" not in path:
        return path
    url = urlsplit(path)
    return f"{url.scheme}://{url.netloc.rpartition('@')[2]}{url.path}"


def fetch(pattern: str, scratch: Path) -> str:
    """A local path or glob for the same files. Those behind a URL are downloaded into `scratch`."""
    if Location(pattern).is_local:
        return pattern.removeprefix("file://")
    folder = scratch / uuid.uuid4().hex
    folder.mkdir()
    try:
        if pattern.startswith(("http://", "https://")):
            return _download(pattern, folder)
        return _copy_from_storage(pattern, folder)
    except httpx.HTTPStatusError as error:
        raise InputError(f"{without_secrets(pattern)} answered {error.response.status_code}.") from None
    except (httpx.HTTPError, httpx.InvalidURL, ArrowException, OSError) as error:
        reason = str(error).replace(pattern, without_secrets(pattern))
        raise InputError(f"Cannot fetch {without_secrets(pattern)}: {reason}") from None


def _download(url: str, folder: Path) -> str:
    target = folder / (Path(urlsplit(url).path).name or "download")
    with httpx.stream("GET", url, follow_redirects=True, timeout=60) as response, target.open("wb") as file:
        file.writelines(response.raise_for_status().iter_bytes())
    return str(target)


def _copy_from_storage(url: str, folder: Path) -> str:
    root, wildcard = _split_at_wildcard(url)
    filesystem, path = Location(root).resolve()
    if filesystem.get_file_info(path).is_file:
        name = Location(root).name
        _copy(Location(root), Location(str(folder / name)))
        return str(folder / name)
    for entry in filesystem.get_file_info(fs.FileSelector(path, recursive=True)):
        name = entry.path.removeprefix(f"{path}/")
        # This lets through more than the glob does, which is applied again to the copies.
        wanted = any(fnmatchcase(name, glob) for glob in (wildcard.replace("**/", "*") + "*", *TABLE_FORMATS))
        if entry.is_file and wanted and ".." not in Path(name).parts:
            _copy(Location(root) / name, Location(str(folder / name)))
    return str(folder / wildcard)


def upload(config: Config, target: Location) -> Config:
    """Copy the local files that a config names to `target`, and return the config that names the copies."""
    uploaded: dict[str, str] = {}

    def move(pattern: str) -> str:
        if Location(pattern).is_local and pattern not in uploaded:
            uploaded[pattern] = _upload(pattern.removeprefix("file://"), target / str(len(uploaded)))
        return uploaded.get(pattern, pattern)

    return config.map_paths(move)


def _upload(pattern: str, target: Location) -> str:
    path = Path(pattern)
    root, rest = (str(path.parent), path.name) if path.exists() else _split_at_wildcard(pattern)
    for file in list_files(pattern).files:
        _copy(Location(str(file)), target / str(file.relative_to(root)))
    return (target / rest).url


def _split_at_wildcard(pattern: str) -> tuple[str, str]:
    match = _FROM_FIRST_WILDCARD.search(pattern)
    return (pattern[: match.start()], match[1]) if match else (pattern.rstrip("/"), "")


def _copy(source: Location, target: Location) -> None:
    (source_filesystem, source_path), (target_filesystem, target_path) = source.resolve(), target.resolve()
    if target.is_local:
        Path(target_path).parent.mkdir(parents=True, exist_ok=True)
    fs.copy_files(
        source_path,
        target_path,
        source_filesystem=source_filesystem,
        destination_filesystem=target_filesystem,
    )
