"""What each source of events has, and so how its clicks are to be understood."""

from dataclasses import dataclass

import pyarrow.dataset as ds

from afterclick.data.assemble.requests import SERVER
from afterclick.data.quoting import identifier
from afterclick.data.workspace import Workspace
from afterclick.storage import Location


@dataclass(frozen=True)
class Origin:
    index: int
    kinds: list[str]
    clicks_name_requests: bool
    first: int
    last: int

    def shares_time_with(self, other: "Origin") -> bool:
        return self.first <= other.last and other.first <= self.last


def add_server_events(space: Workspace, folder: Location, received_before: int | None) -> None:
    """The server checked these on arrival, so they join `events` as they are."""
    filesystem, path = folder.resolve()
    exported = ds.dataset(path, format="parquet", filesystem=filesystem)
    shared = [name for name, *_ in space.rows("DESCRIBE events") if name in exported.schema.names]
    in_time = "true" if received_before is None else f"epoch_us(received_at) < {received_before}"
    space.db.register("exported", exported)
    space.run(f"""
        INSERT INTO events BY NAME
        SELECT {", ".join(map(identifier, shared))}, {SERVER} AS _source FROM exported WHERE {in_time}""")
    space.db.unregister("exported")


def survey(space: Workspace) -> list[Origin]:
    rows = space.rows("""
        SELECT _source, list(DISTINCT event), count(request_id) FILTER (event = 'click' OR clicked) > 0,
            epoch_us(min(timestamp)), epoch_us(max(timestamp))
        FROM events GROUP BY 1 ORDER BY 1""")
    return [Origin(*row) for row in rows]


def needing_negatives(origins: list[Origin]) -> list[Origin]:
    """The files without impressions, but for those of clicks or orders that go with a file of impressions.

    The server's events are never among them: training must see those exactly as serving did.
    """
    files = [origin for origin in origins if origin.index != SERVER]
    showing = [origin for origin in files if "impression" in origin.kinds]
    return [origin for origin in files if not any(origin.shares_time_with(other) for other in showing)]


def naming_no_requests(origins: list[Origin]) -> list[int]:
    """The sources whose clicks have to be matched to impressions by user, item and time."""
    unshown = needing_negatives(origins)
    return [
        o.index for o in origins if "click" in o.kinds and not o.clicks_name_requests and o not in unshown
    ]
