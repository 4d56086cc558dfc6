"""From the table `events` as it was read to labelled requests."""

from afterclick.clock import micros
from afterclick.config.root import Config
from afterclick.data.assemble.negatives import sample_impressions
from afterclick.data.assemble.origins import Origin, naming_no_requests, needing_negatives
from afterclick.data.assemble.outliers import set_aside_outliers
from afterclick.data.assemble.requests import (
    MAX_REQUEST_SIZE,
    SERVER,
    add_excess,
    adopt_clicks,
    drop_assembled_repeats,
    gather_requests,
    label,
    match_clicks,
)
from afterclick.data.schema import ALL_SPLITS
from afterclick.data.workspace import Workspace


def assemble(space: Workspace, config: Config, origins: list[Origin]) -> list[str]:
    """Make requests and labels. Returns notes on each choice that the data forced."""
    notes = []
    if any(origin.index == SERVER for origin in origins):
        served = space.value(f"SELECT count(*) FROM events WHERE _source = {SERVER}")
        notes.append(f"{served:,} of the events come from the server's own log.")
    if unshown := needing_negatives(origins):
        notes += sample_impressions(space, unshown, config.data)
    if loose := naming_no_requests(origins):
        notes.append(
            "A source's clicks have no request id, so each labels the user's latest impression of its item."
        )
    if shared := gather_requests(space):
        notes.append(f"{shared:,} request ids belong to several users, and became request_id/user_id.")
    match_clicks(space, loose)
    if adopted := adopt_clicks(space):
        notes.append(f"{adopted:,} clicks name another user than their impression, and were given its user.")
    if repeats := drop_assembled_repeats(space):
        notes.append(f"{repeats:,} impressions and clicks repeat another of their request, and count once.")
    label(space, micros(config.attribution.window))
    if excess := add_excess(space):
        notes.append(
            f"{excess:,} impressions lie past a request's first {MAX_REQUEST_SIZE:,}, and are only history."
        )
    impressions, users = set_aside_outliers(space)
    if impressions:
        notes.append(
            f"{impressions:,} impressions, of {users:,} of the users, are far beyond what busy users have. "
            "They are history, but nothing is trained or judged on them."
        )
    return notes


def define_assembled(space: Workspace) -> None:
    space.run(f"""
        CREATE VIEW assembled AS
        SELECT events.*, coalesce(labels.clicked AND event = 'impression', false) AS clicked,
            coalesce(labels.purchased AND event = 'impression', false) AS purchased,
            CASE WHEN event <> 'impression' OR surplus.row IS NOT NULL THEN -1
                WHEN set_aside.row IS NOT NULL THEN {len(ALL_SPLITS)} ELSE split END::TINYINT AS split
        FROM events
        LEFT JOIN requests ON requests.request_id = events.request_id
        LEFT JOIN labels ON labels.request_id = events.request_id AND labels.item_id = events.item_id
        LEFT JOIN surplus ON surplus.row = events.rowid
        LEFT JOIN set_aside ON set_aside.row = events.rowid""")
