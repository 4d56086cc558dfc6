"""Divide the table `requests` by time into train, validation and test."""

from dataclasses import dataclass
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np

from afterclick.clock import iso, micros
from afterclick.config.root import Config
from afterclick.data.schema import ALL_SPLITS
from afterclick.data.workspace import Workspace
from afterclick.errors import InputError

SHARES = (0.8, 0.9)  # of the requests, before the validation and before the test
MIN_REAL_CLICKS = 300  # with fewer, a tenth of them says less than sampled negatives do


@dataclass(frozen=True)
class SplitBoundaries:
    validation_from: int
    test_from: int
    sampled: bool  # whether the evaluated requests are the sampled ones
    refit: bool
    notes: list[str]


def split_requests(space: Workspace, config: Config) -> SplitBoundaries:
    """Add `split` to `requests`. Sampled and real ones may train together, but never share an evaluation."""
    sampled, notes = _evaluates_sampled(space)
    columns = space.db.execute(
        f"SELECT time, served FROM requests WHERE sampled = {sampled} ORDER BY 1"
    ).fetchnumpy()
    times = np.asarray(columns["time"], np.int64)
    served = times[np.asarray(columns["served"], bool)]

    split, cuts = config.split, _by_share(times)
    if split.validation and split.test and len(times):
        validation, test = micros(split.validation), micros(split.test)
        end = _rolling_end(times, served, validation, test)
        cuts = (end - test - validation, end - test)
        if end <= times[-1]:
            notes.append(f"The server's requests after {iso(end)} follow a gap, so they only test.")
    elif split.validation_from and split.test_from:
        given = _instant(split.validation_from, config), _instant(split.test_from, config)
        if given[0] >= given[1]:
            raise InputError("split.validation_from must be earlier than split.test_from.")
        # Dates chosen for the files would keep all that the server ever logs out of training.
        after_dates = len(served) > 0 and served[0] >= given[1]
        outgrown = after_dates and 2 * len(served) >= np.count_nonzero(times >= given[1])
        cuts = (max(cuts[0], given[0]), max(cuts[1], given[1])) if outgrown else given
        if cuts != given:
            notes.append(
                f"The server's log has outgrown the split's dates, so the test now starts at {iso(cuts[1])}."
            )
        elif after_dates:
            notes.append("The server's requests all come after split.test_from, so they only test.")

    refit = not split.is_explicit
    apart = ALL_SPLITS.index("refit") if refit and sampled else -1
    space.run(f"""
        CREATE OR REPLACE TABLE requests AS SELECT *, (CASE
            WHEN time < {cuts[0]} THEN 0 WHEN sampled <> {sampled} THEN {apart}
            WHEN time < {cuts[1]} THEN 1 ELSE 2
        END)::TINYINT AS split FROM requests;
        UPDATE events SET request_id = NULL WHERE event = 'click' AND request_id IN (
            SELECT request_id FROM requests WHERE sampled AND split = -1)""")
    if late := space.value(
        f"SELECT sum(size) FROM requests WHERE time >= {cuts[0]} AND sampled <> {sampled}"
    ):
        fate = "learns from them once it has been judged" if apart >= 0 else "does not learn from them"
        kind = "real" if sampled else "sampled"
        notes.append(f"{late:,} {kind} impressions come after the training split, and the model {fate}.")
    return SplitBoundaries(*cuts, sampled, refit, notes)


def _rolling_end(
    times: np.typing.NDArray[np.int64], served: np.typing.NDArray[np.int64], validation: int, test: int
) -> int:
    """Just after the last request, passing over any to the server that would leave validation empty."""
    end = int(times[-1]) + 1
    while len(served) and end > served[0]:
        first = np.searchsorted(times, end - test - validation)
        if not first or times[first] < end - test:
            break
        end = int(times[first - 1]) + 1
    return end


def _evaluates_sampled(space: Workspace) -> tuple[bool, list[str]]:
    any_sampled, any_real = space.row("SELECT bool_or(sampled), bool_or(NOT sampled) FROM requests")
    if not (any_sampled and any_real):
        return bool(any_sampled), []
    clicks = space.value(
        "SELECT count(*) FROM labels JOIN requests USING (request_id) WHERE clicked AND NOT sampled"
    )
    if clicks >= MIN_REAL_CLICKS:
        return False, ["Validation and test use only real impressions; the sampled ones only train."]
    return True, [
        f"Real impressions are evaluated once they have {MIN_REAL_CLICKS} clicks; they have {clicks}."
    ]


def _by_share(times: np.typing.NDArray[np.int64]) -> tuple[int, int]:
    """Requests at one instant stay together, and no split is left empty if there are three instants."""
    instants = np.unique(times)
    if len(instants) < 3:
        end = int(instants.max(initial=0)) + 1
        return end, end + 1
    validation, test = (int(np.searchsorted(instants, times[int(len(times) * share)])) for share in SHARES)
    test = max(test, 2)
    return int(instants[np.clip(validation, 1, test - 1)]), int(instants[test])


def _instant(moment: datetime, config: Config) -> int:
    return micros(moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(config.data.time_zone)))
