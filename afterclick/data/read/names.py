"""When two names of a column are the same."""

import re
from collections.abc import Iterable
from functools import lru_cache

SHOWN_COLUMNS = 40


@lru_cache(maxsize=4096)
def plain_name(header: str) -> str:
    """`User ID`, `userId` and ` user_id` are one name."""
    return re.sub(r"[\W_]", "", header.casefold()) or header


def spellings(name: str, headers: Iterable[str]) -> list[str]:
    """The headers that go by this name, with the exact one first."""
    return sorted(
        (h for h in headers if plain_name(h) == plain_name(name)), key=lambda header: header != name
    )


def endings(header: str) -> list[str]:
    """The names that a field goes by: properties.product.id is also product_id. $oid only wraps a value."""
    parts = [part for part in header.split(".") if not re.match(r"\$[a-z]", part)]
    return [plain_name("".join(parts[start:])) for start in range(len(parts))]


def listed(headers: list[str]) -> str:
    more = f" and {len(headers) - SHOWN_COLUMNS} more" if len(headers) > SHOWN_COLUMNS else ""
    return ", ".join(h[:100] if h.isprintable() else repr(h[:100]) for h in headers[:SHOWN_COLUMNS]) + more
