import pyarrow as pa
from hypothesis import given, settings
from hypothesis import strategies as st

from afterclick.features.aggregates.merge import added, count_table, rows_of
from afterclick.features.aggregates.running_totals import running_totals
from afterclick.features.aggregates.views import SOURCE, TARGET, TIME

KEYS = [1, 2**40, 2**63 - 1]
rows = st.lists(st.tuples(*map(st.sampled_from, (KEYS, KEYS, [-1, 0, 5], [0, 1], [0, 127]))), max_size=20)


def deltas(rows):
    types = {SOURCE: "int64", TARGET: "int64", TIME: "int64", "shown": "int8", "clicked": "int8"}
    return pa.table({name: pa.array([r[i] for r in rows], types[name]) for i, name in enumerate(types)})


@settings(deadline=None, max_examples=60)
@given(groups=st.lists(rows, min_size=1, max_size=5))
def test_the_groups_totals_add_up_to_those_of_all_their_rows(groups):
    every, expected = [row for group in groups for row in group], []
    for source, target, time in sorted({row[:3] for row in every}):
        so_far = [row for row in every if row[:2] == (source, target) and row[2] <= time]
        expected.append((source, target, time, sum(row[3] for row in so_far), sum(row[4] for row in so_far)))

    totals = rows_of(added([count_table(running_totals(deltas(g))) for g in groups]), ("shown", "clicked"))

    assert (
        list(zip(*(column.cast(pa.int64()).to_pylist() for column in totals.columns), strict=True))
        == expected
    )
    assert totals.equals(running_totals(deltas(every)))
