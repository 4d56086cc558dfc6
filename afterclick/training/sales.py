"""Learn from a data set which clicks become purchases, and what those are worth."""

import math
from collections.abc import Sequence

import numpy as np
import pyarrow.compute as pc

from afterclick.data.schema import ALL_SPLITS
from afterclick.errors import InputError
from afterclick.features.keys import column_keys
from afterclick.features.offline.dataset import Dataset
from afterclick.features.table import Features
from afterclick.objective.config import Objective
from afterclick.objective.conversion import Conversion
from afterclick.objective.sales import SalesModel
from afterclick.objective.worth import Worth

_MOST_OF_AN_OUTCOME = 100_000  # about; more are sampled


def fit_sales_model(dataset: Dataset, objective: Objective, *, refit: bool = False) -> SalesModel | None:
    """From all before the test split, or with `refit` from everything. `clicks` needs none."""
    if objective == "clicks":
        return None
    conversion = _fit_conversion(dataset, objective, ALL_SPLITS if refit else ("train", "validation"))
    return SalesModel(conversion, _fit_worth(dataset, refit) if objective == "gmv" else None)


def _fit_conversion(dataset: Dataset, objective: Objective, splits: Sequence[str]) -> Conversion:
    summary, random = dataset.summary, np.random.default_rng(0)
    unsold_share, sold_share = (
        min(1, _MOST_OF_AN_OUTCOME / max(1, summary.events.get(kind, 0))) for kind in ("click", "purchase")
    )
    parts, are_real = [], []
    for shard in (shard for split in splits for shard in dataset.shards(split)):
        features = shard.features()
        shares = np.where(features.purchased, sold_share, unsold_share * features.clicked)
        is_kept = random.random(len(shares)) < shares
        parts.append(features.keep_candidates(is_kept))
        are_real.append(np.repeat(shard.is_real(), np.diff(features.offsets))[is_kept])
    clicks, is_real = Features.joined(parts), np.concatenate(are_real)
    # In a log of orders every "click" is a purchase, which says nothing of real ones.
    if not is_real.all() and clicks.purchased[~is_real].all():
        clicks = clicks.keep_candidates(is_real != summary.sampled)
    if not clicks.purchased.any():
        raise InputError(
            f"objective: {objective} has nothing to learn from, as no purchase before the test split follows "
            "a click on its item. Add purchases to the log, or set objective: clicks."
        )
    offset = math.log(unsold_share / sold_share)
    return Conversion.fit(clicks, dataset.catalogue(), dataset.spec.attribute, offset)


def _fit_worth(dataset: Dataset, refit: bool) -> Worth:
    sales = dataset.sales()
    sales = sales if refit else sales.filter(pc.field("time") < dataset.summary.test_from)
    catalogue, attribute = dataset.catalogue(), dataset.spec.attribute
    sold = catalogue.describe(column_keys(sales["item_id"]), attribute)
    sold = catalogue.as_of(sold, attribute, sales["time"].to_numpy())
    values = sales["value"].to_numpy()
    if not ((sold.price > 0) | (values > 0)).any():
        raise InputError(
            "objective: gmv cannot tell what a purchase is worth, as none before the test split has a value "
            "or is of an item with a price. Add either, or set objective: purchases."
        )
    return Worth.fit(sold, values)
