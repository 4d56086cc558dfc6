"""Compiling the kernels into Numba's cache, so that no run or request has to wait for that."""

import numpy as np
import pyarrow as pa
import torch

from afterclick.data.schema import EVENTS, ITEMS
from afterclick.features.aggregates.ledger import CountedEvents
from afterclick.features.aggregates.tables import Aggregates
from afterclick.features.catalogue import Catalogue
from afterclick.features.encoding.scaling import Scaler
from afterclick.features.encoding.vocabulary import RESERVED, UserFields, Vocabulary
from afterclick.features.history.row import History
from afterclick.features.live import request_features
from afterclick.features.spec import FeatureSpec
from afterclick.retrieval.config import RetrievalConfig
from afterclick.retrieval.examples import Examples
from afterclick.retrieval.graph import retrieve
from afterclick.retrieval.live import retrieve_for
from afterclick.retrieval.retriever import Retriever
from afterclick.retrieval.rules.filters import passing
from afterclick.retrieval.seeds import Seeds


def compile_kernels() -> None:
    spec, catalogue = (
        FeatureSpec(),
        Catalogue(pa.Table.from_pylist([{"item_id": "item"}], ITEMS).append_column("title", [["A title"]])),
    )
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

    item, zero = features.items, np.zeros(1, np.int64)
    examples = Examples(catalogue, zero, zero, zero > 0, Seeds.of(features), np.arange(2), item)
    retriever = Retriever.untrained(RetrievalConfig(), catalogue).learning(examples, 0, torch.device("cpu"))
    bound = retriever.bind(catalogue, spec)
    retrieve_for(bound, spec, catalogue, aggregates, History(), now=0, trigger_ids=candidates, count=1)
    bound.scores(features)
    passing({"item_id": "item"}, catalogue, "filter")


if __name__ == "__main__":
    compile_kernels()
