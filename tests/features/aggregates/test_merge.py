from itertools import product

import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from afterclick.clock import DAY, HOUR
from afterclick.features.aggregates.count_table import entry_as_of, pairs_of, total
from afterclick.features.aggregates.merge import combined, count_table
from afterclick.features.aggregates.running_totals import running_totals
from afterclick.features.aggregates.views import SOURCE, TARGET, TIME
from afterclick.features.native.search import find

KEYS, TIMES = [1, 2**40, 2**62, 2**63 - 1], range(12 * HOUR, 4 * DAY, 12 * HOUR)
rows = st.lists(st.tuples(*map(st.sampled_from, (KEYS, KEYS, TIMES)), st.integers(1, 9)), max_size=25)


def table_of(rows):
    names = (SOURCE, TARGET, TIME, "links")
    deltas = {name: pa.array([row[i] for row in rows], pa.int64()) for i, name in enumerate(names)}
    return count_table(running_totals(pa.table(deltas)))


def entries_of(table, source, target):
    pair = find(table.targets, *pairs_of(table, source), target)
    return tuple(table.target_starts[pair : pair + 2]) if pair >= 0 else (0, 0)


@settings(deadline=None, max_examples=60)
@given(old=rows, new=rows, horizon=st.sampled_from(TIMES), daily=st.booleans())
def test_combined_tables_read_as_the_sum_of_all_and_keep_no_more(old, new, horizon, daily):
    table = table_of([])
    for part in (old, new):
        table = combined(table, table_of(part), horizon, **({"daily_from": 2 * DAY} if daily else {}))
    for pair in product(KEYS, KEYS):
        changes = [(time, links) for *place, time, links in old + new if tuple(place) == pair]
        start, stop = entries_of(table, *pair)
        instants = [t for t in TIMES if t >= horizon or (daily and t >= 2 * DAY and t % DAY == 0)]
        for instant in instants:
            expected = sum(links for time, links in changes if time <= instant)
            assert total(table.totals, entry_as_of(table.times, start, stop, instant), 0) == expected
        times = sorted({time for time, _ in changes})
        reachable = [time for instant in instants for time in [t for t in times if t <= instant][-1:]]
        assert table.times[start:stop].tolist() == sorted({*times[:daily], *reachable})
