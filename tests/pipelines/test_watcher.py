import io
from contextlib import redirect_stdout

from rich.console import Console

from afterclick.components.messages import say
from afterclick.pipelines.watcher import Watcher, progress_bar


def test_chatter_goes_to_the_log_and_progress_to_the_terminal():
    log, terminal = io.BytesIO(), io.StringIO()
    with progress_bar(Console(file=terminal, force_terminal=True, width=100)) as bar:
        watcher = Watcher(log, bar)
        with redirect_stdout(watcher):
            print("a library's unfinished line", end="")
            say("started", step="train", run="r1", pid=1)
            say("progress", what="Reading [red].csv", done=1, total=4)
            bar.refresh()
            say("finished")

    assert (watcher.run, list(watcher.seconds)) == ("r1", ["train"])
    assert b"unfinished line" in log.getvalue()
    assert "unfinished line" not in terminal.getvalue()
    assert "25%" in terminal.getvalue() and "Reading [red].csv" in terminal.getvalue()


def test_the_first_failure_is_heard_even_when_the_log_cannot_be_written():
    with open("/dev/full", "wb", buffering=0) as full:  # noqa: PTH123
        watcher = Watcher(full, progress_bar(Console(file=io.StringIO())))
        with redirect_stdout(watcher):
            say("failed", message="No space left on device", exit_status=1)
            say("failed", message="The Ray job failed", exit_status=1)
    assert watcher.failure["message"] == "No space left on device"
