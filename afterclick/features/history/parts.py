"""A device's row in parts, by whose the events are, so that one customer's can be taken out exactly.

A row holds only the latest events, so the other customers' earlier ones could not come back from it.
Only a base snapshot keeps parts: later events can be read from the log again.
"""

import struct
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from afterclick.features.history.row import History, Login

_HEADER = struct.Struct("<4q")


class Part(NamedTuple):
    """One customer's events up to the device's last login, or those between two customers' logins."""

    customer: int  # as `customer_key` gives it
    next_customer: int  # the same, in a customer's own part
    login_at: int  # in their own part, that of their last login
    row: bytes


def packed(parts: Iterable[Part]) -> bytes:
    """The customers' own must come in the order of their last logins."""
    return b"".join(_HEADER.pack(*part[:-1], len(part.row)) + part.row for part in parts)


def without_parts(row: History) -> History:
    return replace(row, login=row.login._replace(parts=b"")) if row.login.parts else row


def without_customers(row: History, customers: Container[int], *, logged_in_next: bool) -> History:
    """A base row less their events. What came after its last login goes too if one of them logged in next."""
    parts = list(_unpacked(row.login.parts))
    kept = [part for part in parts if part.customer not in customers and part.next_customer not in customers]
    if kept == parts and not logged_in_next:
        return row
    if not kept:
        return History()
    last = [part for part in kept if part.customer == part.next_customer][-1]
    since = b"" if logged_in_next or row.login.customer in customers else row.login.since
    rest = History(login=Login(last.customer, last.login_at, since, packed(kept)))
    for content in filter(None, [*(part.row for part in kept), since]):
        rest = rest.joining(History.from_bytes(content), login_at=0)
    return rest


def _unpacked(content: bytes) -> Iterator[Part]:
    end = 0
    while end < len(content):
        customer, next_customer, login_at, size = _HEADER.unpack_from(content, end)
        end += _HEADER.size + size
        yield Part(customer, next_customer, login_at, content[end - size : end])
