"""The checks on the files and rows that did not make it into a table."""

from collections.abc import Iterator

from afterclick.config.data import DataConfig
from afterclick.data.read.accounts import RowAccounts
from afterclick.data.read.listing import BOOKKEEPING
from afterclick.data.read.names import listed
from afterclick.data.validation.check import COUNT, Limits
from afterclick.data.validation.result import UNREAD_FILES, DataCheck


def reading_checks(data: DataConfig, accounts: RowAccounts) -> Iterator[DataCheck]:
    for table in ("events", *(name for name in ("items", "users") if getattr(data, name))):
        advice = "Fix these rows, or raise data.max_rejected." + accounts.examples(table)
        limits = Limits(f"Unusable rows of {table}", advice, high=data.max_rejected)
        yield limits.compare(accounts.share(table))

    skipped = [pair for account in accounts.tables.values() for pair in account.skipped_files.items()]
    if unread := [f"{file} {reason}" for file, reason in skipped if reason != BOOKKEEPING]:
        advice = f"{listed(unread)}. To read a file, name it in the config, or give a glob such as *.dat."
        yield Limits(UNREAD_FILES, advice, high=0, severity="warning", style=COUNT).compare(len(unread))
