"""Work done ahead, so that no run or request has to wait for it."""

import mmap

import numpy as np
import pyarrow as pa

from afterclick.data.schema import EVENTS, ITEMS
from afterclick.features.aggregates.ledger import CountedEvents
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.catalogue import Catalogue
from afterclick.features.encoding.scaling import Scaler
from afterclick.features.encoding.vocabulary import RESERVED, UserFields, Vocabulary
from afterclick.features.history.row import History
from afterclick.features.keys import keys_of
from afterclick.features.live import request_features
from afterclick.features.spec import FeatureSpec
from afterclick.retrieval.graph import prepare_retrieval, retrieve


def prepare(spec: FeatureSpec, catalogue: Catalogue, aggregates: Aggregates) -> None:
    """What the first requests with a new catalogue or new counts would otherwise do."""
    for table in aggregates.views:
        for array in table:  # reading a byte of each page maps a snapshot's file into this process
            array.ravel()[:: mmap.PAGESIZE // array.itemsize].sum()
    catalogue.describe(keys_of([]), spec.attribute)
    # Counts are published during the grace, while requests still read them as of the refresh before.
    for instant in (aggregates.until, aggregates.until + spec.grace):
        prepare_retrieval(spec, catalogue, aggregates, aggregates.counts_as_of(instant, spec))


def compile_kernels() -> None:
    """Into Numba's cache."""
    spec, catalogue = FeatureSpec(), Catalogue(pa.Table.from_pylist([{"item_id": "item"}], ITEMS))
    click = {"timestamp": 0, "event": "click", "user_id": "user", "item_id": "item"}
    events = pa.Table.from_pylist([click], EVENTS)
    aggregates, _ = Aggregates.empty(0).advanced(events, CountedEvents.empty(), catalogue, spec, spec.refresh)
    candidates = retrieve(spec, catalogue, aggregates, History(), now=0, trigger_id=None, limit=1)
    features = request_features(
        spec,
        catalogue,
        aggregates,
        History(),
        user_id="user",
        now=0,
        trigger_id=None,
        candidates=candidates,
        context={},
    )
    Scaler({features.columns[0]: np.zeros(1, np.float32)})(features.dense, features.columns)
    nobody = Vocabulary(np.zeros(0))
    UserFields(nobody, [nobody], nobody, np.zeros((RESERVED, 0)))(features.user_keys, features.context)


if __name__ == "__main__":
    compile_kernels()
