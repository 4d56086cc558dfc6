import random
from collections import Counter

import pytest

from tests.support.files import event, prepare

DAY = 24 * 60
EXAMPLES = (0, 1, 2)


def page(minutes, user, items, clicked):
    request = f"{user}@{minutes}"
    shown = [event(minutes, "impression", user, item, request) for item in items]
    return shown + [event(minutes + 0.001, "click", user, item, request) for item in clicked]


def shoppers(users=150):
    """Two weeks in which the keenest shopper makes twenty times the requests of most."""
    chance, rows = random.Random(0), []
    for user in range(users):
        for _ in range(int(40 / (user + 1) ** 0.4) if user < 50 else 2):
            items = [f"i{item}" for item in chance.sample(range(80), 5)]
            rows += page(chance.uniform(0, 14 * DAY), f"u{user}", items, items[: chance.random() < 0.4])
    return rows


ROBOTS = {
    "a crawler on the last day": lambda: [
        row
        for n in range(2000)
        for row in page(13 * DAY + n / 2, "bot", [f"i{(n + k) % 80}" for k in range(5)], [])
    ],
    "a click bot throughout": lambda: [
        row for n in range(4000) for row in page(n * 5, "bot", [f"junk{n % 500}"], [f"junk{n % 500}"])
    ],
    "a few clicks a day on one item": lambda: [
        row for n in range(40) for row in page(n * 500, "bot", ["i7"], ["i7"])
    ],
    "eight robots at once": lambda: [
        row for n in range(8000) for row in page(n * 2, f"bot{n % 8}", [f"i{n % 79}"], [f"i{n % 79}"])
    ],
}


@pytest.fixture(scope="module")
def alone(tmp_path_factory):
    return prepare(tmp_path_factory.mktemp("alone"), shoppers())


def test_keen_shoppers_lose_nothing(alone):
    assert {row["split"] for row in alone.of("impression")} == set(EXAMPLES)


@pytest.mark.parametrize("robot", ROBOTS)
def test_a_robot_has_a_small_share_of_every_part_and_hardly_moves_the_split(tmp_path, alone, robot):
    rows = ROBOTS[robot]()

    prepared = prepare(tmp_path, shoppers() + rows)

    examples = [row for row in prepared.of("impression") if row["split"] in EXAMPLES]
    for counted in examples, [row for row in examples if row["clicked"]]:
        sizes = Counter(row["split"] for row in counted)
        own = Counter((row["user_id"], row["split"]) for row in counted if row["user_id"].startswith("bot"))
        assert all(count <= 0.05 * sizes[part] for (_, part), count in own.items())
    assert sum(row["user_id"].startswith("u") for row in examples) == len(alone.of("impression"))
    assert prepared.validation.requests == pytest.approx(alone.validation.requests, rel=0.1)
    assert len(prepared.rows) == len(alone.rows) + len(rows)
    assert any("far beyond" in note for note in prepared.validation.notes)


def test_anonymous_visitors_are_never_set_aside(tmp_path):
    rows = [row | {"user_id": None} for row in ROBOTS["a click bot throughout"]()]

    assert {row["split"] for row in prepare(tmp_path, shoppers() + rows).of("impression")} == set(EXAMPLES)


def test_ids_that_a_robot_makes_up_are_not_drawn_as_negatives(tmp_path):
    clicks = [row for row in shoppers() if row["event"] == "click"]
    made_up = [event(n, "click", "bot", f"junk{n % 1000}", f"b{n}") for n in range(3000)]

    prepared = prepare(tmp_path, clicks + made_up)

    assert {row["item_id"][0] for row in prepared.of("impression")} == {"i"}
