"""Progress on standard error, for commands that do long work in their own process."""

from collections.abc import Iterator
from contextlib import contextmanager

import rich.progress
from rich.console import Console

from afterclick.progress import Progress


@contextmanager
def progress_bars() -> Iterator[Progress]:
    """A bar for each piece of work while it lasts. Away from a terminal, a line as each begins."""
    console = Console(stderr=True)
    columns = (
        rich.progress.TextColumn("{task.description}", markup=False),
        rich.progress.BarColumn(),
        rich.progress.TaskProgressColumn(),
        rich.progress.TimeElapsedColumn(),
    )
    tasks: dict[str, rich.progress.TaskID] = {}
    bars = rich.progress.Progress(*columns, console=console, transient=True, disable=not console.is_terminal)

    def report(what: str, done: int, total: int) -> None:
        if what not in tasks:
            tasks[what] = bars.add_task(what)
            if not console.is_terminal:
                console.print(what, markup=False, highlight=False)
        bars.update(tasks[what], completed=done, total=total, visible=done < total)

    with bars:
        yield report
