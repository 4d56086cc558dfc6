from afterclick.clock import DAY, wall_clock
from afterclick.components.run import KEPT_RUNS, Run, timestamp

ENDED = {"status": "live", "reason": "It passed."}
WORKING = ("log", "model", "recipes/other/model")
DATASETS = ("dataset", "recipes/other/dataset")


def started(run):
    for folder in (*WORKING, *DATASETS, "evaluation"):
        (run.folder / folder / "file").write_bytes(b"content")
    return run


def has(run, folders):
    return {(run.folder / folder).exists() for folder in folders}


def test_a_finished_run_keeps_only_what_is_still_useful(local_settings):
    runs = [Run.new(local_settings) for _ in range(KEPT_RUNS + 1)]
    for run in runs:
        started(run).finish(ENDED, waiting=[runs[5].name])

    assert Run.newest_first(local_settings) == runs[:0:-1]
    assert [run for run in runs if True in has(run, DATASETS)] == [runs[5], *runs[-2:]]
    assert all(has(run, ["evaluation"]) == {True} and has(run, WORKING) == {False} for run in runs[1:])


def test_a_run_that_is_under_way_is_left_alone_and_an_abandoned_one_is_deleted(local_settings):
    abandoned = started(Run(local_settings, timestamp(wall_clock() - 8 * DAY)))
    under_way = started(Run(local_settings, timestamp(wall_clock() - DAY)))
    started(Run.new(local_settings)).finish(ENDED)

    assert not abandoned.folder.exists()
    assert has(under_way, WORKING + DATASETS) == {True}
