from afterclick.clock import DAY, wall_clock
from afterclick.components.run import KEPT_RUNS, Run, timestamp


def started(run):
    for folder in (run.log, run.dataset, run.model, run.evaluation):
        (folder / "file").write_bytes(b"content")
    return run


def test_a_finished_run_keeps_only_what_is_still_useful(local_settings):
    runs = [Run.new(local_settings) for _ in range(KEPT_RUNS + 1)]
    for run in runs:
        started(run).finish("live", "It passed.")

    assert Run.newest_first(local_settings) == runs[:0:-1]
    assert [run for run in runs if run.dataset.exists()] == runs[-2:]
    assert all(
        run.evaluation.exists() and not run.log.exists() and not run.model.exists() for run in runs[1:]
    )


def test_a_run_that_is_under_way_is_left_alone_and_an_abandoned_one_is_deleted(local_settings):
    abandoned = started(Run(local_settings, timestamp(wall_clock() - 8 * DAY)))
    under_way = started(Run(local_settings, timestamp(wall_clock() - DAY)))
    started(Run.new(local_settings)).finish("refused", "It is worse.")

    assert not abandoned.folder.exists()
    assert under_way.log.exists() and under_way.dataset.exists() and under_way.model.exists()
