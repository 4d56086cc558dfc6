from collections import Counter

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from afterclick.feature_repo.layout import SOURCE, TARGET, TIME
from afterclick.features.counts import entry_as_of, pairs_of, total
from afterclick.features.keys import find
from afterclick.features.running import running_totals
from afterclick.features.totals import count_table, since, with_deltas

KEYS, TIMES = [1, 2**40, 2**62, 2**63 - 1], range(1, 6)
rows = st.lists(st.tuples(*map(st.sampled_from, (KEYS, KEYS, TIMES)), st.integers(1, 9)), max_size=25)


def deltas(rows):
    names = (SOURCE, TARGET, TIME, "links")
    return pa.table({name: pa.array([row[i] for row in rows], pa.int64()) for i, name in enumerate(names)})


def entry_of(table, source, target, instant):
    pair = find(table.targets, *pairs_of(table, source), target)
    return entry_as_of(table.times, *table.target_starts[pair : pair + 2], instant) if pair >= 0 else -1


@settings(deadline=None, max_examples=40)
@given(old=rows, new=rows, horizon=st.sampled_from(TIMES))
def test_a_compacted_table_with_deltas_added_reads_as_the_sum_of_all(old, new, horizon):
    table = with_deltas(since(count_table(running_totals([deltas(old)])), horizon), deltas(new))
    for instant in range(horizon, 7):
        expected = Counter()
        for source, target, time, links in old + new:
            expected[source, target] += links * (time <= instant)
        for source in KEYS:
            entries = [entry_of(table, source, target, instant) for target in KEYS]
            assert [total(table.totals, entry, 0) for entry in entries] == [expected[source, t] for t in KEYS]
