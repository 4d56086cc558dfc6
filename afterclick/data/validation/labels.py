"""The checks on the labels and the split, as the view `assembled` has them."""

from collections.abc import Iterator

from afterclick.clock import iso
from afterclick.config.data import DataConfig
from afterclick.data.assemble.requests import SERVER
from afterclick.data.assemble.split import SplitBoundaries
from afterclick.data.schema import SPLITS
from afterclick.data.validation.check import COUNT, RowCheck, Rows
from afterclick.data.validation.wording import event_files, examples
from afterclick.data.workspace import Workspace


def label_checks(space: Workspace, data: DataConfig, boundaries: SplitBoundaries) -> Iterator[RowCheck]:
    files = event_files(data)
    yield _never_shown(space, "Clicks on what was never shown", files, live=False)
    if space.value(f"SELECT bool_or(_source = {SERVER}) FROM events"):
        yield _never_shown(
            space, "Live clicks on what was never reported as shown", "the server's log", live=True
        )

    space.run(
        "CREATE TABLE outcomes AS SELECT split, clicked::TINYINT AS clicked FROM assembled WHERE split >= 0"
    )
    by_split = ", ".join(f"if(split = {index}, clicked, NULL) AS {name}" for index, name in enumerate(SPLITS))
    rows = Rows(
        "labels", f"SELECT clicked, 1 - clicked AS unclicked, {by_split} FROM outcomes", is_cheap=True
    )
    impressions, clicks = space.row("SELECT count(*), sum(clicked) FROM outcomes")

    advice = f"The event column of {files} must give impressions both with and without a click."
    if not impressions:
        advice += " For negatives to be sampled instead, an item must come twice or be in data.items."
    for column in ("clicked", "unclicked"):
        name = f"{column.capitalize()} impressions"
        yield RowCheck(name, advice, low=1, style=COUNT, rows=rows, statistic="sum", column=column)
    if not clicks or clicks == impressions:
        return
    if not boundaries.sampled:
        yield RowCheck(
            "Click-through rate",
            "Check that the log holds every impression and every click.",
            low=0.001,
            high=0.6,
            severity="warning",
            rows=rows,
            statistic="mean",
            column="clicked",
        )
    advice = _split_advice(space, boundaries)
    for split in SPLITS:
        yield RowCheck(
            f"Outcomes (click, no click) in {split}",
            advice,
            low=2,
            # A window with one outcome can be scored, and the gate then refuses the model.
            severity="failed" if split == "train" else "warning",
            fatal=None if split == "train" else 1,
            style=COUNT,
            rows=rows,
            statistic="distinct",
            column=split,
        )


def _split_advice(space: Workspace, boundaries: SplitBoundaries) -> str:
    first, last, served = space.row("SELECT min(time), max(time), bool_or(served) FROM requests")
    return (
        f"Requests run from {iso(first)} to {iso(last)}; "
        f"validation starts at {iso(boundaries.validation_from)} "
        f"and the test at {iso(boundaries.test_from)}. Change `split`, or bring a longer log."
    ) + (" Some requests are the server's; data.server_log: false leaves those out." if served else "")


def _never_shown(space: Workspace, name: str, place: str, *, live: bool) -> RowCheck:
    clicks = f"""(
        SELECT rowid AS row, request_id, item_id FROM events
        WHERE event = 'click' AND request_id IS NOT NULL AND (_source = {SERVER}) = {live})"""
    orphans = f"{clicks} ANTI JOIN (FROM events WHERE event = 'impression') USING (request_id, item_id)"

    def advice(_: float) -> str:
        pairs = examples(space, "left(request_id, 60) || ' and ' || item_id", orphans)
        return f"In {place}, no impression has the request_id and item_id {pairs}."

    query = f"SELECT row IN (SELECT row FROM {orphans}) AS was_never_shown FROM {clicks}"
    return RowCheck(
        name,
        advice,
        high=0.05,
        severity="warning",
        # Nobody can edit the server's log, so a fault in it must not block every later run.
        fatal=None if live else 0.5,
        rows=Rows("live_clicks" if live else "clicks", query),
        column="was_never_shown",
    )
