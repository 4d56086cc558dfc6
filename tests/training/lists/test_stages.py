import numpy as np
import pytest

from afterclick.training.lists.stages import Stage, stage_starts

KNOWN_AT = np.arange(1000, 2000)


@pytest.mark.parametrize("needed_from", [0, 1700])
def test_stages_begin_once_there_is_something_to_learn_from_and_no_sooner_than_needed(needed_from):
    starts = stage_starts(KNOWN_AT, needed_from, 1800)

    assert starts == sorted(set(starts))
    assert KNOWN_AT[0] < starts[0] and needed_from - 1 <= starts[0] <= max(needed_from, 1500)
    assert starts[-1] < 1800


def test_a_log_with_little_or_nothing_before_the_end_has_at_most_one_stage():
    assert stage_starts(KNOWN_AT, 0, 1000) == stage_starts(KNOWN_AT[:0], 0, 1000) == []
    assert stage_starts(KNOWN_AT, 0, 1001) == [1000]
    assert stage_starts(np.full(50, 7), 0, 10) == [7]


def test_an_instant_belongs_to_the_last_stage_that_learnt_only_from_before_it():
    instants = np.array([5, 10, 10, 19, 20, 99])
    assert instants[Stage(10, 20, None, ()).span(instants)].tolist() == [10, 10, 19]
