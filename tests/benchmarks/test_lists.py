from argparse import Namespace

import pytest

from afterclick.clock import DAY, HOUR, MINUTE
from benchmarks.lists.__main__ import print_tables
from benchmarks.lists.cases import Task
from benchmarks.lists.next_click import NextClick
from benchmarks.lists.orders import RestOfOrder
from tests.support.logs import event
from tests.support.retrieval import (
    IDS,
    order_events,
    planted_groups,
    visit_events,
    write_config,
    write_events,
)


def task_of(folder, train, test):
    write_config(folder, train)
    write_events(folder / "test.parquet", [row | {"timestamp": row["timestamp"] + 20 * DAY} for row in test])
    return Task(folder)


def test_next_click_figures_on_a_visit_worked_by_hand(tmp_path):
    clicks = [("a", 0), ("b", MINUTE), ("b", 2 * MINUTE), ("c", 3 * MINUTE), ("d", 4 * MINUTE), ("a", HOUR)]
    test = NextClick(
        task_of(tmp_path, [event("click", "u", "c", 0)], [event("click", "u", *c) for c in clicks])
    )
    observed, asked = [], []

    def recommend(case, k):
        asked.append((*case.trigger_ids, len(observed)))
        return ["b", *IDS[: k - 2], "c"]

    figures = test.measure(recommend, observed.append)

    assert asked == [("a", 1), ("b", 3), ("c", 4)]
    assert list(figures.values()) == pytest.approx([2 / 3, (1 + 1 / 20) / 3, 1 / 2, 2 / 4, 20])


def test_only_an_orders_other_lines_that_have_sold_before_count(tmp_path):
    later = order_events([["tent0", "tent1", "tent2", "lamp0"]] * 100)
    test = RestOfOrder(task_of(tmp_path, order_events([IDS[:3]]), later))

    def one_line(case, k):
        return [*case.trigger_ids, "lamp0", case.wanted[0]]

    assert list(test.measure(one_line).values()) == pytest.approx([1 / 2, 1 / 2, 1 / 2, 1 / 3, 4])


@pytest.mark.parametrize("events", [visit_events, order_events])
def test_every_baseline_but_bestsellers_finds_a_planted_pattern(tmp_path, capsys, events):
    task_of(tmp_path, events(planted_groups(200)), events(planted_groups(120, seed=1)))

    print_tables(Namespace(folders=[tmp_path], only=["counts"]))

    rows = [line.split(" | ") for line in capsys.readouterr().out.splitlines()[3:]]
    assert [float(row[2]) > 0.9 for row in rows] == [False, True, True]
