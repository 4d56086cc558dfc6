"""Lines that a step prints for whoever watches the run. They travel as its other output does."""

import json
import time
from typing import Any, Literal

from afterclick.progress import Progress

Kind = Literal["started", "progress", "finished", "failed"]

_MARK = "afterclick-step "
_SECONDS_BETWEEN_REPORTS = 0.5


def say(kind: Kind, **content: object) -> None:
    print(f"{_MARK}{json.dumps({'kind': kind, **content})}", flush=True)


def heard_in(line: str) -> dict[str, Any] | None:
    """The message in a line of output, which may start with a library's unfinished line."""
    _, mark, text = line.partition(_MARK + "{")
    return json.JSONDecoder().raw_decode("{" + text)[0] if mark else None


def spoken_progress() -> Progress:
    last_time, last_state = 0.0, ("", 0)

    def report(what: str, done: int, total: int) -> None:
        nonlocal last_time, last_state
        if (what, done) != last_state and time.monotonic() - last_time >= _SECONDS_BETWEEN_REPORTS:
            last_time, last_state = time.monotonic(), (what, done)
            say("progress", what=what, done=done, total=total)

    return report
