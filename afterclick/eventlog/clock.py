"""The clock that replicas and commands share: wall time, or a replay that starts at the end of the log."""

import threading
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlalchemy import Connection, Engine

from afterclick.clock import DAY, MINUTE, Clock, iso, wall_clock
from afterclick.db.database import writing
from afterclick.db.locks import hold_until_commit
from afterclick.db.variables import Variable
from afterclick.errors import InputError
from afterclick.eventlog.watermark import LOG_LOCK, WATERMARK, end_of_log

MAX_SKEW = 5 * MINUTE  # how far ahead a client's clock may be
MAX_JUMP = 30 * DAY  # how far into the future one timestamp may move the replay clock
MAX_PAUSE = 10 * MINUTE  # a replay that was idle for longer starts again where it left off


class ClockState(NamedTuple):
    epoch: int = 0  # rises whenever the clock is set anew; within an epoch, it never goes back
    replay: bool = False
    offset: int = 0  # from wall time
    reached: int = 0  # on a replay, the latest arrival


class Moment(NamedTuple):
    epoch: int
    time: int


_STATE = Variable[Sequence[int]]("clock", ClockState())
_END_OF_DATA = Variable("end_of_data", 0)
_SETTINGS = Variable[Sequence[Sequence[int]]]("clock_settings", [])
_SETTINGS_KEPT = 100


def clock_state(connection: Connection) -> ClockState:
    epoch, replay, offset, reached = _STATE.get(connection)
    return ClockState(epoch, bool(replay), offset, reached)


def moment(connection: Connection, earliest: int = 0) -> Moment:
    """The time of a change: after every request so far. On a replay it is not before `earliest` either."""
    state = clock_state(connection)
    return Moment(state.epoch, max(state.reached + 1, earliest) if state.replay else wall_clock())


def clock_settings(connection: Connection) -> list[Moment]:
    """The times at which the latest epochs began."""
    return [Moment(*setting) for setting in _SETTINGS.get(connection)]


def start_clock(engine: Engine, kind: str) -> None:
    """Choose "wall" or "replay" for everyone. A replay that has logged events resumes."""
    with writing(engine, lock=LOG_LOCK) as connection:
        hold_until_commit(connection, "clock")
        state, replay, end = clock_state(connection), kind == "replay", end_of_log(connection)
        if not replay and end > wall_clock() + MAX_SKEW:
            raise InputError(f"The event log runs until {iso(end)}, in the future. Use --clock replay.")
        start = max(end, _END_OF_DATA.get(connection))
        if replay and state.replay and end:
            left_off = max(start, state.reached)
            if wall_clock() + state.offset - left_off > MAX_PAUSE:
                _set(connection, True, left_off)
        elif replay or state.replay:
            _set(connection, replay, (replay and start) or wall_clock())


def note_end_of_data(engine: Engine, end: int) -> None:
    """Record where the live data set ends, and bring a running replay there."""
    with writing(engine, lock=LOG_LOCK) as connection:
        hold_until_commit(connection, "clock")
        state = clock_state(connection)
        is_first = not _END_OF_DATA.get(connection) and not end_of_log(connection)
        _END_OF_DATA.set(connection, end)
        if state.replay and (is_first or end > wall_clock() + state.offset):
            _set(connection, True, end)


def _set(connection: Connection, replay: bool, now: int) -> None:
    epoch = clock_state(connection).epoch + 1
    _STATE.set(connection, ClockState(epoch, True, now - wall_clock(), now) if replay else ClockState(epoch))
    _SETTINGS.set(connection, [*_SETTINGS.get(connection), Moment(epoch, now)][-_SETTINGS_KEPT:])
    WATERMARK.set(connection, min(WATERMARK.get(connection), now))


class SharedClock:
    """Call it for the time. A replay runs as fast as wall time, and jumps to the times that clients send."""

    def __init__(self, engine: Engine, wall: Clock = wall_clock) -> None:
        self._engine = engine
        self._wall = wall
        self._lock = threading.Lock()
        self._state = ClockState()
        self.pull()

    def __call__(self) -> int:
        return self._wall() + self._state.offset

    @property
    def replay(self) -> bool:
        return self._state.replay

    def arrival(self, timestamp: int | None = None) -> int:
        """When a rank request counts as arriving."""
        return self.arrivals([timestamp])[0]

    def arrivals(self, timestamps: Sequence[int | None], earliest: int = 0) -> list[int]:
        """When things sent together count as arriving: now, but on a replay at their own time unless late.

        None arrives before `earliest`, and on a replay neither does whatever is sent after them.
        """
        latest = self.check(timestamps)
        if not self.replay:
            return [max(self(), earliest)] * len(timestamps)
        with self._lock:
            state, wall = self._state._replace(reached=max(self._state.reached, earliest)), self._wall()
            offset = max(state.offset, latest - wall)
            late = state.reached + 1
            now = max(wall + offset, late)
            arrivals = [now if t is None else t if t >= state.reached else late for t in timestamps]
            self._state = state._replace(offset=offset, reached=max([state.reached, *arrivals]))
        return arrivals

    def check(self, timestamps: Iterable[int | None]) -> int:
        """The latest of these, unless it is too far ahead."""
        latest = max((timestamp for timestamp in timestamps if timestamp is not None), default=0)
        limit = max(self(), self._wall()) + (MAX_JUMP if self.replay else MAX_SKEW)
        if latest > limit:
            raise InputError(f"timestamp: too far in the future; the latest allowed is {iso(limit)}.")
        return latest

    def sync(self) -> None:
        """Learn of other processes' jumps, and tell them of ours."""
        if self.pull() != self._state:
            with writing(self._engine) as connection:
                self.exchange(connection)

    def exchange(self, connection: Connection) -> None:
        """The same, within a write transaction. On the wall clock there is nothing to exchange."""
        if self.replay:
            hold_until_commit(connection, "clock")
            if self._merge(clock_state(connection)) != self._state:
                _STATE.set(connection, self._state)

    def pull(self) -> ClockState:
        """Learn of other processes' jumps. Returns what is stored."""
        with self._engine.connect() as connection:
            return self._merge(clock_state(connection))

    def _merge(self, stored: ClockState) -> ClockState:
        with self._lock:
            ours = self._state
            if stored.epoch > ours.epoch:
                self._state = stored
            elif stored.epoch == ours.epoch:
                offset, reached = max(ours.offset, stored.offset), max(ours.reached, stored.reached)
                self._state = ours._replace(offset=offset, reached=reached)
        return stored
