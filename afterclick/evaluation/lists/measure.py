"""A model's lists beside the champion's and the baselines', on the same cases."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from afterclick.evaluation.lists import figures
from afterclick.evaluation.lists.baselines import baseline_lists
from afterclick.evaluation.lists.cases import Case, held_out_targets, product_pages, sample_cases
from afterclick.evaluation.lists.evidence import why_inconclusive
from afterclick.evaluation.lists.replay import Replay, model_of
from afterclick.evaluation.lists.sources import source_shares
from afterclick.evaluation.results import CHAMPION, ExampleList, ListBaseline, ListFigures, Lists, SourceShare
from afterclick.evaluation.uncertainty import mean_difference
from afterclick.features.catalogue import Catalogue
from afterclick.features.keys import keys_of
from afterclick.features.offline.dataset import Dataset
from afterclick.inference.ranker import Scorer
from afterclick.objective.worth import WorthOf
from afterclick.progress import Progress, silent

_PRODUCT_PAGES, _SERVED_CLICKS = 100, 100
_EXAMPLES, _EXAMPLE_ITEMS = 4, 5

Answers = Mapping[Case, list[str]]
Weights = Mapping[str, float] | None  # by item


class Rival(NamedTuple):
    scorer: Scorer
    dataset: Dataset  # the same log under its own feature spec
    trained_until: int


class Measured(NamedTuple):
    lists: Lists | None  # None without a case
    examples: list[ExampleList]
    sources: list[SourceShare]


def measure_lists(
    scorer: Scorer,
    dataset: Dataset,
    champion: Rival | None = None,
    *,
    worth: WorthOf | None = None,
    with_sources: bool = True,
    progress: Progress = silent,
) -> Measured:
    """Clicks on our own lists favour the model that made them, so the cases are drawn from the others.

    With `worth`, the cases are those that were bought, and each item counts at its worth.
    """
    model, targets = model_of(scorer, dataset, "the model"), held_out_targets(dataset)
    is_served, catalogue = pc.field("is_served"), model.catalogue
    is_case = ~is_served & pc.field("purchased") if worth else ~is_served
    cases = sample_cases(targets.filter(is_case), dataset, catalogue)
    if not cases:
        return Measured(None, [], [])
    pages = product_pages(cases, _PRODUCT_PAGES)
    weights = _weights(worth, cases, catalogue, dataset.spec.attribute) if worth else None
    served = sample_cases(targets.filter(is_served), dataset, catalogue, _SERVED_CLICKS) if champion else []
    replay, asked = Replay(dataset, [*cases, *pages, *served]), [*cases, *pages]
    own = replay.lists(model, asked, progress)

    triggers = [replay.requests[case].triggers for case in asked]
    counted = baseline_lists(dataset, catalogue, triggers, [case.time for case in asked])
    baselines = {
        name: _beside(own, dict(zip(asked, lists, strict=True)), cases, pages, weights)
        for name, lists in counted.items()
    }
    replayed_hit = None
    if champion:
        unseen = [case for case in cases if case.time >= champion.trained_until]
        asked = [*unseen, *pages, *served]
        its_replay = replay if champion.dataset.spec == dataset.spec else Replay(champion.dataset, asked)
        its = its_replay.lists(model_of(champion.scorer, champion.dataset, "the champion"), asked, progress)
        if unseen:
            baselines[CHAMPION] = _beside(own, its, unseen, pages, weights)
        if served:
            replayed_hit = float(figures.hits(*_pairs(its, served)).mean())

    doubt = why_inconclusive(targets, len(cases), sampled=dataset.summary.sampled, replayed_hit=replayed_hit)
    if dataset.spec.feast_features or (champion and champion.dataset.spec.feast_features):
        doubt = "the lists were made without the features of your own Feast repository"
    lists = Lists(
        **_figures(own, cases, pages, weights).model_dump(), inconclusive=doubt, baselines=baselines
    )
    return Measured(
        lists,
        [_example(page, own[page], catalogue) for page in pages[:_EXAMPLES]],
        source_shares(model, replay, {case: own[case] for case in cases}) if with_sources else [],
    )


def _weights(worth: WorthOf, cases: Sequence[Case], catalogue: Catalogue, attribute: str) -> Weights:
    item_ids = list({item for case in cases for item in case.targets})
    items = catalogue.describe(keys_of(item_ids), attribute)
    return dict(zip(item_ids, worth(items.row, items.price).tolist(), strict=True))


def _pairs(
    answers: Answers, cases: Sequence[Case], weights: Weights = None
) -> tuple[list[list[str]], figures.Targets]:
    return [answers[case] for case in cases], figures.weighted([case.targets for case in cases], weights)


def _figures(answers: Answers, cases: Sequence[Case], pages: Sequence[Case], weights: Weights) -> ListFigures:
    lists, targets = _pairs(answers, cases, weights)
    return ListFigures(
        cases=len(cases),
        hit=float(figures.hits(lists, targets).mean()),
        mrr=float(figures.reciprocal_ranks(lists, targets).mean()),
        coverage=figures.coverage(lists),
        variety=figures.variety([answers[page] for page in pages]),
    )


def _beside(
    own: Answers, other: Answers, cases: Sequence[Case], pages: Sequence[Case], weights: Weights
) -> ListBaseline:
    ours, theirs = _pairs(own, cases, weights), _pairs(other, cases, weights)
    # Nothing links an anonymous visitor's cases, so each stands for a user.
    keys = keys_of([case.user_id or "" for case in cases])
    users = np.where(keys, keys, np.arange(len(cases)))
    return ListBaseline(
        **_figures(other, cases, pages, weights).model_dump(),
        hit_difference=mean_difference(figures.hits(*ours), figures.hits(*theirs), users),
        mrr_difference=mean_difference(
            figures.reciprocal_ranks(*ours), figures.reciprocal_ranks(*theirs), users
        ),
    )


def _example(page: Case, items: list[str], catalogue: Catalogue) -> ExampleList:
    item_ids = [*page.triggers, *items[:_EXAMPLE_ITEMS]]
    titles = catalogue.values("title", catalogue.rows(item_ids))
    trigger, *names = (title or item_id for title, item_id in zip(titles, item_ids, strict=True))
    return ExampleList(trigger=trigger, items=names)
