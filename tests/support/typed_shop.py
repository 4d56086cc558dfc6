"""A made-up log in which each request's clicks have one cause, which only a typed column shows.

No user and no item is seen twice, so ids and counts tell nothing.
"""

from pathlib import Path

import numpy as np

from tests.support.files import Row, as_csv, as_json_lines, event, write

COLUMNS = {"number": "rating", "list": "tags", "vector": "photo"}
TYPES = {name: kind for kind, name in COLUMNS.items()}
LENGTH = 24  # of a vector

# Whose value decides the click, or whose value the item's must be like.
CAUSES = [
    *((whose, kind) for whose in ("item", "user", "context") for kind in COLUMNS),
    *(
        (f"like {whom}", kind)
        for whom in ("trigger", "clicks", "user", "context")
        for kind in ("list", "vector")
    ),
]
_STYLES = 8


def write_typed_shop(folder: Path, requests_per_cause: int) -> dict[str, str]:
    """Returns the config's `data`. A request's scenario is the index of its cause."""
    random = np.random.default_rng(0)
    centres = random.normal(size=(2 + _STYLES, LENGTH))
    events: list[Row] = []
    items: list[Row] = []
    users: list[Row] = []

    def value(kind: str, group: int) -> Row:
        """Groups 0 and 1 are bad and good, and the others are styles."""
        noise = random.normal(size=LENGTH)
        cell = {
            "number": 2020 + 4 * group + noise[0] / 2,
            "list": random.permutation([f"group {group}", f"other {random.integers(5)}"]).tolist(),
            "vector": (centres[group] + noise / 3).round(4).tolist(),
        }
        return {COLUMNS[kind]: cell[kind]}

    for number in range(requests_per_cause * len(CAUSES)):
        (whose, kind), user = CAUSES[number % len(CAUSES)], f"u{number}"
        owner, is_likeness = whose.removeprefix("like "), whose.startswith("like ")
        group = 2 + random.integers(_STYLES) if is_likeness else random.integers(2)
        own = {owner: value(kind, group)}
        users.append({"user_id": user, **own.get("user", {})})
        items.append({"item_id": f"trigger{number}", **own.get("trigger", {})})
        if owner == "clicks":
            items.append({"item_id": f"clicked{number}", **own["clicks"]})
            events.append(event(number - 0.5, "click", user, f"clicked{number}"))
        request = {"trigger_id": f"trigger{number}", "scenario": str(number % len(CAUSES))}
        for place in range(3):
            item, is_good = f"i{number}-{place}", random.random() < 0.5
            if is_likeness:
                other = 2 + (group - 2 + random.integers(1, _STYLES)) % _STYLES
                cells = value(kind, group if is_good else other)
            elif whose == "item":
                cells = value(kind, int(is_good))
            else:
                cells, is_good = {}, bool(group)
            items.append({"item_id": item, **cells})
            shown = (user, item, f"r{number}")
            events.append(event(number, "impression", *shown, **request, **own.get("context", {})))
            events += [event(number + 0.2, "click", *shown)] * (random.random() < (0.9 if is_good else 0.03))
    return {
        "events": write(folder / "events.jsonl", as_json_lines(events)),
        "items": write(folder / "items.parquet", items),
        "users": write(folder / "users.csv", as_csv(users)),
    }
