from rich.console import Console

from afterclick.clock import to_datetime, wall_clock
from afterclick.db.database import open_database
from afterclick.deployment.status import read_status
from afterclick.deployment.store import Deployments
from afterclick.reports.status_text import print_status
from tests.support.studies import ship

LONG_AGO = 10**15  # in 2001


def printed(deployments):
    console = Console(width=200)
    with console.capture() as capture:
        print_status(read_status(deployments), console)
    return capture.get()


def test_a_champion_without_users_has_no_row(local_settings):
    deployments = Deployments(open_database(local_settings), wall_clock)
    ship(deployments, "din")
    ship(deployments, "duin", share=0.5)
    rows = [line.split() for line in printed(deployments).splitlines() if line.rstrip().endswith("%")]
    assert [(row[0], row[-1]) for row in rows] == [("control", "50.0%"), ("treatment", "50.0%")]


def test_changes_made_on_a_replay_are_dated_by_the_wall_clock(local_settings):
    deployments = Deployments(open_database(local_settings), lambda: LONG_AGO)
    ship(deployments, "din")
    changes = printed(deployments).partition("Latest changes")[2]
    assert "v1 became champion" in changes
    assert f"{to_datetime(LONG_AGO):%Y-%m}" not in changes
