import random

import pytest

from afterclick.errors import InputError
from tests.support.files import event, prepare

CONTEXT = {"context_columns": ["page"]}


def log(page, *, column="page", size=1, rate=lambda number: 0.3):
    """`page` is given the chance, the request's number, whether the item was clicked, and whether any was."""
    chance, rows = random.Random(0), []
    for number in range(600):
        clicks = [chance.random() < rate(number) / size for _ in range(size)]
        for place, clicked in enumerate(clicks):
            shown = (f"u{number % 40}", f"i{(number + place) % 23}", f"r{number}")
            value = page(chance, number, clicked, any(clicks))
            rows.append(event(number, "impression", *shown, **{column: value}))
            rows += [event(number + 0.5, "click", *shown)] * clicked
    return rows


@pytest.mark.parametrize(
    ("page", "size"),
    [
        (lambda chance, number, clicked, _: "detail" if clicked else "list", 1),
        (lambda chance, number, clicked, _: "detail" if clicked != (chance.random() < 0.04) else "list", 1),
        (lambda chance, number, clicked, _: f"{chance.randrange(20)} s" if clicked else None, 1),
        (lambda chance, number, clicked, _: "product" if clicked else "list", 5),
        (lambda chance, number, _, any_clicked: "stayed" if any_clicked else "left", 5),
    ],
)
def test_a_context_column_that_gives_the_click_away_is_refused_by_name(tmp_path, page, size):
    with pytest.raises(InputError, match=r"page gives the click away.*features\.context_columns"):
        prepare(tmp_path, log(page, size=size), features=CONTEXT)


def test_so_is_a_number_whose_values_all_differ(tmp_path):
    rows = log(lambda chance, number, clicked, _: chance.random() + 30 * clicked)
    with pytest.raises(InputError, match="page gives the click away"):
        prepare(tmp_path, rows, features={"context_columns": {"page": "number"}})


def test_so_is_a_scenario(tmp_path):
    with pytest.raises(InputError, match="scenario gives the click away"):
        prepare(tmp_path, log(lambda chance, number, clicked, _: str(clicked), column="scenario"))


@pytest.mark.parametrize("page", [lambda _, number, *__: str(number % 2), lambda _, number, *__: str(number)])
def test_a_placement_that_is_clicked_twenty_times_as_often_is_no_leak_and_nor_is_an_id(tmp_path, page):
    rows = log(page, rate=lambda number: 0.4 if number % 2 else 0.02)

    assert "Clicks explained by page alone" not in prepare(tmp_path, rows, features=CONTEXT).warnings()
