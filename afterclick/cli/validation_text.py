"""What `validate` prints: first what a shop can compare with its own dashboard, then where every row went."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import TYPE_CHECKING

import typer

if TYPE_CHECKING:
    from afterclick.data.read.accounts import Account
    from afterclick.data.validation.result import Validation

_MARKS = {"passed": ("ok", "green"), "warning": ("warning", "yellow"), "failed": ("FAILED", "red")}
_SHOWN = 10


def validation_lines(validation: "Validation") -> Iterator[str]:
    v = validation
    yield from _block(
        "Events",
        _counts(v.events),
        f"by {v.users:,} users on {v.items:,} items; {v.anonymous_share:.1%} of events are anonymous",
        f"from {v.first} to {v.last}",
    )
    if v.orders or v.refunded:
        refunds = f"; refunds take off {v.refunded:,.2f}" if v.refunded else ""
        yield from _block("Orders", f"{v.orders:,}, with a value of {v.value:,.2f}{refunds}")
    if v.revenue:
        yield from _block("Revenue", f"{v.revenue:,.2f}, charged by the platform and no part of order value")
    if items := v.catalogue:
        yield from _block(
            "Catalogue",
            f"{items['items']:,} items: {items['with_category']:,} with a category, "
            f"{items['with_brand']:,} with a brand, {items['with_price']:,} with a price",
            f"{items['available']:,} available, {items['items'] - items['available']:,} unavailable",
        )
    yield from _block(
        "Requests", _counts(v.requests), f"validation from {v.validation_from}, test from {v.test_from}"
    )
    yield ""
    for table, account in v.tables.items():
        yield from _block("Read", *_account_lines(table, account))
    if v.duplicates:
        yield from _block("Dropped", f"{v.duplicates:,} repeats of an event")
    if v.rejected:
        reasons = (f"{count:,}: {reason}" for reason, count in v.rejected_by_reason.items())
        yield from _block("Rejected", f"{v.rejected:,}, listed in {v.rejected_file}", *reasons)
    yield ""
    for check in v.checks:
        mark, colour = _MARKS[check.status]
        yield f"{typer.style(f'{mark:<9}', fg=colour)} {check.name}: {check.observed} ({check.expected})"
        yield from _block("", *[check.advice] * bool(check.advice))
    if v.data_docs:
        yield from _block("Data Docs", v.data_docs)
    if v.notes:
        yield "\n" + "\n".join(v.notes)


def column_lines(columns: dict[str, list[str]], others: list[str], unused: list[str]) -> Iterator[str]:
    from afterclick.data.read.names import listed

    pairs = [
        ours if theirs == [ours] else f"{ours} from {' or '.join(theirs)}" for ours, theirs in columns.items()
    ]
    for label, names in (("Columns", pairs), ("Kept, but not used", others), ("Not used", unused)):
        if names:
            yield f"{label}: {listed(names)}"


def _account_lines(table: str, account: "Account") -> Iterator[str]:
    from afterclick.data.read.names import listed

    lists = f", and {account.from_lists:,} more from lists of items" if account.from_lists else ""
    titles = f", under {_count(account.title_lines, 'line')} of titles" if account.title_lines else ""
    yield f"{table}: {_count(account.rows, 'row')} in {_count(account.files, 'file')}{titles}{lists}"
    ignored = sum(account.ignored.values())
    fates = {"used": account.used, "ignored": ignored, "rejected": account.rejected, "blank": account.blank}
    yield "= " + " + ".join(f"{count:,} {fate}" for fate, count in fates.items())
    if ignored:
        yield f"Ignored: {listed([f'{count:,} {name}' for name, count in account.ignored.items()])}"
    yield from column_lines(account.columns, account.other_columns, account.unused_columns)
    for name, reason in list(account.skipped_files.items())[:_SHOWN]:
        yield f"Not read: {PurePath(name).name}, which {reason}"
    if len(account.skipped_files) > _SHOWN:
        yield f"Not read: {len(account.skipped_files) - _SHOWN:,} more, which --json lists"


def _block(label: str, *lines: str) -> Iterator[str]:
    return (f"{'' if number else label:<10}{line}" for number, line in enumerate(lines))


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _counts(by_name: dict[str, int]) -> str:
    return ", ".join(f"{count:,} {name}" for name, count in by_name.items())
