"""How well a model's order serves an objective of purchases or GMV, on the test impressions."""

import numpy as np
import pyarrow as pa

from afterclick.evaluation.results import Estimate, Lists, Sales
from afterclick.evaluation.uncertainty import auc_difference, auc_estimate


def measure_sales(table: pa.Table, unseen: pa.Table, lists: Lists | None) -> Sales:
    """From OUTCOMES and SCORES. `unseen` has the rows on which a champion may be judged."""
    purchased, expected, users, worth = _columns(table)
    return Sales(
        purchases=int(table["purchased"].to_numpy().sum()),
        predicted_purchases=float(table["purchase_score"].to_numpy().sum(dtype=np.float64)),
        auc=auc_estimate(purchased, expected, users, worth),
        over_clicks=_lead(table, "score"),
        over_champion=_lead(unseen, "champion_expected"),
        lists=lists,
    )


def _lead(table: pa.Table, other: str) -> Estimate | None:
    purchased, expected, users, worth = _columns(table)
    return auc_difference(purchased, expected, table[other].to_numpy(), users, worth)


def _columns(table: pa.Table) -> list[np.ndarray]:
    purchased, expected, users, worth = (
        table[name].to_numpy() for name in ("purchased", "expected", "user", "worth")
    )
    return [purchased & (worth > 0), expected, users, worth]
