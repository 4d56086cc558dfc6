"""Which catalogue and aggregates are live. The files never change; this record names them."""

from typing import NotRequired, TypedDict

from afterclick.db.variables import Variable


class AggregatesFile(TypedDict):
    name: str
    until: int  # later than the file's own, after intervals in which nothing happened
    ledger: NotRequired[list[str]]  # the files of the events that it holds; the first release kept none


class AggregatesVersions(TypedDict):
    base: AggregatesFile  # as the data set left it; a clock that is set back starts again from here
    latest: AggregatesFile
    clock_epoch: int


class HistoryFile(TypedDict):
    name: str
    values: int
    until: list[int]  # the Moment of its last change


class CatalogueHistory(TypedDict):
    since: list[int]  # the Moment from which it has every change
    files: list[HistoryFile]  # oldest first


class Published(TypedDict):
    catalogue: (
        str | None
    )  # a snapshot's file, then perhaps "+" and a file of the rows that have changed since
    catalogue_history: NotRequired[CatalogueHistory]
    base_catalogue: str | None  # the data set's own, without updates
    crowds: dict[str, AggregatesVersions]  # the aggregates, by FeatureSpec.aggregates_key


PUBLISHED = Variable("published", Published(catalogue=None, base_catalogue=None, crowds={}))


def current_aggregates(versions: AggregatesVersions, clock_epoch: int, now: int) -> AggregatesFile:
    """The latest counts, unless the clock has since been set to before them."""
    was_set_back = versions["clock_epoch"] != clock_epoch and versions["latest"]["until"] > now
    return versions["base" if was_set_back else "latest"]
