from collections import Counter
from itertools import count

import pytest
from hypothesis import given
from hypothesis import strategies as st

from afterclick.deployment.state import PASSTHROUGH, State
from afterclick.deployment.transitions import Editor
from afterclick.experiments.assignment import assign, bucket

USERS = [f"u{number}" for number in range(20_000)]
shares = st.integers(1, 2_500).map(lambda buckets: buckets / 10_000)


def started(share=None, treatments=1, holdouts=()):
    editor = Editor(State(champion=PASSTHROUGH), now=0)
    for name, held in holdouts:
        editor.start_holdout(name, held, None, "ctr", 7, "")
    if share:
        editor.start_experiment("e", [PASSTHROUGH] * treatments, share, "ctr", 7, False, "")
    return editor


def user_in_bucket(seed, place):
    return next(user_id for user_id in map(str, count()) if bucket(seed, user_id) == place)


@pytest.mark.parametrize(("seed", "value", "expected"), [("seed", "a", 505), ("foo", "ab", 2575)])
def test_hash_matches_growthbooks_published_cases(seed, value, expected):
    assert bucket(seed, value) == expected


def test_hash_reads_utf16_code_units():
    assert bucket("seed", "😀") == bucket("seed", "\ud83d\ude00")


@given(st.text(), shares, st.integers(1, 3))
def test_arms_own_growthbooks_ranges(user_id, share, treatments):
    state = started(share, treatments).state
    place, weight = bucket("e", user_id) / 10_000, 1 / (treatments + 1)
    starts = {arm: index * weight for index, arm in enumerate(state.experiment.arms)}
    owners = [arm for arm, start in starts.items() if 0 <= round(place - start, 9) < share]
    assert [assign(state, user_id).arm] == (owners or ["champion"])


@given(st.lists(st.text(), min_size=20), shares, shares, st.integers(1, 3))
def test_ramping_moves_nobody_between_arms(user_ids, first, second, treatments):
    editor = started(min(first, second), treatments)
    before = [assign(editor.state, user_id) for user_id in user_ids]
    editor.ramp_experiment("e", max(first, second), "")
    reloaded = State.model_validate_json(editor.state.model_dump_json())
    for user_id, assignment in zip(user_ids, before, strict=True):
        assert assignment.arm == "champion" or assign(reloaded, user_id) == assignment


@pytest.mark.parametrize(("place", "arm"), [(0, "control"), (99, "control"), (100, "champion")])
def test_an_arm_ends_just_before_its_share(place, arm):
    assert assign(started(0.01).state, user_in_bucket("e", place)).arm == arm


@pytest.mark.parametrize(("place", "arm"), [(99, "holdout"), (100, "champion")])
def test_a_holdout_ends_just_before_its_share(place, arm):
    assert assign(started(holdouts=[("h", 0.01)]).state, user_in_bucket("h", place)).arm == arm


def test_every_route_gets_its_stated_share():
    state = started(0.2, treatments=2, holdouts=[("first", 0.1), ("second", 0.2)]).state
    seen = Counter((a.arm, a.experiment or a.holdout) for a in (assign(state, user) for user in USERS))
    expected = {(route.arm, route.study): route.share for route in state.routes}
    assert {key: count / len(USERS) for key, count in seen.items()} == pytest.approx(expected, abs=0.01)


def test_holdout_members_stay_the_same_whatever_else_starts_or_stops():
    editor = started(holdouts=[("first", 0.2), ("second", 0.2)])

    def members():
        return {user for user in USERS[:2_000] if assign(editor.state, user).holdout == "second"}

    before = members()
    editor.stop_holdout("first", "")
    editor.start_holdout("third", 0.2, None, "ctr", 7, "")
    editor.start_experiment("e", [PASSTHROUGH], 0.5, "ctr", 7, False, "")
    assert members() == before
    assert all(assign(editor.state, user).experiment is None for user in before)
