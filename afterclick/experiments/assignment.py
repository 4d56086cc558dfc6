"""Which model a user gets. It depends on the state and the user's id alone, so every replica agrees."""

from typing import NamedTuple

from afterclick.deployment.state import BUCKETS, CHAMPION, HOLDOUT, PASSTHROUGH, Holdout, State


class Assignment(NamedTuple):
    version: str
    arm: str
    experiment: str | None
    holdout: str | None
    period: int


def assign(state: State, user_id: str) -> Assignment:
    """Holdouts come first, then the experiment. Everyone else gets the champion, if there is one."""
    for holdout in state.running_holdouts:
        if _is_held_out(state, holdout, user_id):
            return Assignment(holdout.version, HOLDOUT, None, holdout.name, state.period)
    if experiment := state.experiment:
        place, width = bucket(experiment.name, user_id), round(experiment.share * BUCKETS)
        for index, (arm, version) in enumerate(experiment.arms.items()):
            # An arm's range starts at a fixed point, so ramping only moves its end.
            if 0 <= place - index * BUCKETS / len(experiment.arms) < width:
                return Assignment(version, arm, experiment.name, None, state.period)
    return Assignment(state.champion or PASSTHROUGH, CHAMPION, None, None, state.period)


def bucket(seed: str, value: str) -> int:
    """GrowthBook's hash, version 2, before its division by 10,000."""
    return _fnv32a(str(_fnv32a(seed + value))) % BUCKETS


def _fnv32a(text: str) -> int:
    # Over UTF-16 code units, as in GrowthBook's JavaScript SDK.
    encoded = text.encode("utf-16-le", "surrogatepass")
    result = 0x811C9DC5
    for low, high in zip(encoded[::2], encoded[1::2], strict=True):
        result = ((result ^ (high << 8 | low)) * 0x01000193) & 0xFFFFFFFF
    return result


def _is_held_out(state: State, holdout: Holdout, user_id: str) -> bool:
    return bucket(holdout.name, user_id) < holdout.buckets and not any(
        _is_held_out(state, state.holdouts[name], user_id) for name in holdout.behind
    )
