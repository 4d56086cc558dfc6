"""The deployment's status in the terminal."""

from typing import Any

from rich.console import Console

from afterclick.reports.base import number, percent, when
from afterclick.reports.terminal import table, text

RECENT = 8


def print_traffic(status: dict[str, Any], console: Console) -> None:
    if status["champion"] is None:
        console.print(text("Nothing is live yet. Train a model with `afterclick run CONFIG`."))
        return
    routes = [
        (route["arm"], route["study"] or "", route["version"], route["label"], percent(route["share"], 1))
        for route in status["traffic"]
    ]
    console.print(table("Live", ["arm", "study", "version", "model", "users"], routes))
    if status["queue"]:
        console.print(text(f"Waiting for an experiment: {', '.join(status['queue'])}"))
    for warning in status["warnings"]:
        console.print(text(warning, "yellow"))


def print_status(status: dict[str, Any], console: Console) -> None:
    print_traffic(status, console)
    if status["champion"] is not None:
        console.print(text(f"Replicas running: {len(status['replicas'])}. Clock: {when(status['now'])}."))
        console.print()
    if versions := status["versions"][::-1][:RECENT]:
        rows = [
            (
                version["name"],
                version["label"],
                number(version["metrics"].get("auc"), 4),
                when(version["trained_until"]),
                "passed" if version["passed"] else f"refused. {' '.join(version['reasons'])}",
            )
            for version in versions
        ]
        console.print(
            table("Latest versions", ["version", "model", "test AUC", "trained until", "gate"], rows)
        )
    if changes := status["changes"][:RECENT]:
        log = [(when(change["at"]), change["action"], change["reason"]) for change in changes]
        console.print(table("Latest changes", ["time", "change", "reason"], log))
