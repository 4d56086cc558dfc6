import numba
import numpy as np
import pyarrow as pa
import pytest

from afterclick.features.aggregates.count_table import entry_as_of, fill_matches, scratch_for_matches
from afterclick.features.aggregates.merge import count_table
from afterclick.features.aggregates.views import SOURCE, TARGET, TIME
from afterclick.features.keys import ANY
from afterclick.features.native.compiled import frozen
from afterclick.features.native.groups import grouped


@numba.njit
def matches_with(table, sources, keys, instant):
    groups = grouped(keys[:-1], keys[-1])
    found = scratch_for_matches(len(sources), len(groups.distinct))
    fill_matches(table, sources, groups, instant, found)
    return groups.distinct, found


@pytest.mark.parametrize("asked", [1, 20, 700], ids=["searched", "both", "scanned"])
def test_matches_are_the_pairs_that_a_plain_loop_finds(asked):
    random = np.random.default_rng(asked)
    keys = [ANY, *random.integers(2, 2**63, 2000).tolist()]
    sizes = dict(zip(keys[1:], (1, 30, 300, 1500), strict=False))
    rows = sorted(
        (source, target, time)
        for source, size in sizes.items()
        for target in random.choice(keys, size, replace=False).tolist()
        for time in random.choice(9, 3, replace=False).tolist()
    )
    table = count_table(
        pa.table([*zip(*rows, strict=True), range(len(rows))], [SOURCE, TARGET, TIME, "links"])
    )
    sources, wanted = [*sizes, keys[-1]], random.choice(keys, asked).tolist()

    distinct, found = matches_with(table, frozen(sources), frozen(wanted), 4)
    for i, source in enumerate(sources):
        expected = {}
        for entry, (row_source, target, time) in enumerate(rows):
            if row_source == source and target in {ANY, *wanted}:
                first, latest = expected.get(target, (entry, -1))
                expected[target] = first, entry if time <= 4 else latest
        own = range(found.starts[i], found.starts[i + 1])
        assert len(own) == len(expected)
        assert {distinct[found.numbers[m]]: (found.firsts[m], found.entries[m]) for m in own} == expected


def test_the_entry_at_an_instant_is_the_last_that_is_no_later():
    times = np.arange(0, 40, 2)
    for stop in range(3, len(times)):
        for instant in range(42):
            expected = max((entry for entry in range(3, stop) if times[entry] <= instant), default=-1)
            assert entry_as_of(times, 3, stop, instant) == expected
