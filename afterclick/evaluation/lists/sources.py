"""What each source of a model's retrieval adds to its candidates."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from afterclick.evaluation.lists.cases import Case
from afterclick.evaluation.lists.replay import Replay, at_their_times
from afterclick.evaluation.results import SourceShare
from afterclick.inference.candidates import DEFAULT_K, Model
from afterclick.retrieval.live import retrieve_for

_MOST_CASES = 400
ALL_SOURCES = "all together"


def source_shares(model: Model, replay: Replay, lists: Mapping[Case, list[str]]) -> list[SourceShare]:
    """Each source is asked alone for as many candidates as the ranker gets. The last row is their fusion."""
    retriever = model.scorer and model.scorer.retriever
    if not retriever:
        return []
    alone = {name: replace(retriever, sources={name: source}) for name, source in retriever.sources.items()}
    retrievers, shares = alone | {ALL_SOURCES: retriever}, []
    for case, then in at_their_times(model, list(lists)[:: -(-len(lists) // _MOST_CASES)]):
        request, shown = replay.requests[case], set(lists[case])
        live = model.spec, then.catalogue, replay.aggregates, request.history
        count = retriever.config.candidates_for(DEFAULT_K)
        proposed = {
            name: set(retrieve_for(each, *live, now=case.time, trigger_ids=request.triggers, count=count))
            for name, each in retrievers.items()
        }
        found = {name: case.targets & items for name, items in proposed.items()}
        shares.append(
            [
                (
                    len(found[name]) / len(case.targets),
                    len(found[name].difference(*(found[o] for o in alone if o != name))) / len(case.targets),
                    len(shown & proposed[name]) / max(len(shown), 1),
                )
                for name in retrievers
            ]
        )
    return [
        SourceShare(name=name, recall=recall, unique=unique if name in alone else None, shown=of_shown)
        for name, (recall, unique, of_shown) in zip(retrievers, np.mean(shares, axis=0).tolist(), strict=True)
    ]
