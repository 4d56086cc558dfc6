"""The checks that a log can teach the config's objective."""

from collections.abc import Iterator

from afterclick.config.root import Config
from afterclick.data.validation.check import COUNT, RowCheck, Rows


def objective_checks(config: Config) -> Iterator[RowCheck]:
    if config.objective == "clicks":
        return
    yield RowCheck(
        "Purchases to learn from",
        f"objective: {config.objective} needs purchases that follow a click on their item, within "
        "attribution.window and before the test split. Add them, check data.event_names, or set "
        "objective: clicks.",
        low=1,
        style=COUNT,
        rows=Rows("purchases", "SELECT item_id FROM assembled WHERE purchased AND split IN (0, 1)"),
        statistic="rows",
    )
    if config.objective == "gmv":
        query = """
            SELECT item_id FROM events WHERE event = 'purchase'
                AND (value > 0 OR item_id IN (SELECT item_id FROM items WHERE price > 0))"""
        yield RowCheck(
            "Purchases with a price or a value",
            "objective: gmv needs a `price` in data.items or a `value` on purchases. Add either, or set "
            "objective: purchases.",
            low=1,
            style=COUNT,
            rows=Rows("priced_purchases", query),
            statistic="rows",
        )
