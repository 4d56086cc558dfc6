"""Work done ahead, so that no request has to wait for it."""

import mmap

from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.catalogue import Catalogue
from afterclick.features.keys import keys_of
from afterclick.features.spec import FeatureSpec
from afterclick.retrieval.graph import prepare_retrieval
from afterclick.retrieval.rules.columns import prepare_indexes
from afterclick.retrieval.rules.new_items import new_items, untried_items
from afterclick.retrieval.sources.trending import trends


def prepare(spec: FeatureSpec, catalogue: Catalogue, aggregates: Aggregates) -> None:
    """What the first requests with a new catalogue or new counts would otherwise do."""
    for table in aggregates.views:
        for array in table:  # reading a byte of each page maps a snapshot's file into this process
            array.ravel()[:: mmap.PAGESIZE // array.itemsize].sum()
    catalogue.describe(keys_of([]), spec.attribute)
    prepare_indexes(catalogue)
    # Counts are published during the grace, while requests still read them as of the refresh before.
    for instant in (aggregates.until, aggregates.until + spec.grace):
        as_of = aggregates.counts_as_of(instant, spec)
        prepare_retrieval(spec, catalogue, aggregates, as_of)
        trends(aggregates, catalogue, spec.attribute, as_of)
        new_items(aggregates, catalogue, as_of)
        untried_items(aggregates, catalogue, as_of)
