"""The papers' offline table: each model's figures over its seeds, against a baseline."""

from collections.abc import Iterable, Mapping
from statistics import fmean, stdev
from typing import Any

from pydantic import BaseModel
from scipy.stats import mannwhitneyu

from afterclick.evaluation.results import ListFigures, Lists, Metrics
from afterclick.metrics import relative_improvement


class Trial(BaseModel):
    """One model, trained from one seed."""

    seed: int
    test: Metrics
    validation_auc: float | None
    train_seconds: float
    score_seconds: float  # for the whole test set
    curve: list[dict[str, Any]] = []  # as in a bundle
    lists: Lists | None = None  # a model without retrieval has none


class Row(BaseModel):
    """Means over the seeds."""

    auc: float | None
    auc_std: float | None
    user_auc: float | None
    request_auc: float | None
    log_loss: float | None
    hit: float | None
    mrr: float | None
    coverage: float | None
    variety: float | None
    validation_auc: float | None
    relative_improvement: float | None  # RelaImpr over the baseline
    p_value: float | None  # one-sided Wilcoxon rank-sum test that its AUC is above the baseline's
    train_seconds: float | None
    epoch_seconds: float | None
    score_seconds: float | None
    seeds: int
    runs: list[Trial]


class ModelComparison(BaseModel):
    baseline: str
    sampled: bool  # the negatives are sampled
    models: dict[str, Row]
    list_baselines: dict[str, ListFigures]  # empty unless all the models had the same cases

    @classmethod
    def of(cls, runs: Mapping[str, list[Trial]], baseline: str, *, sampled: bool) -> "ModelComparison":
        rows = {name: _row(own, [] if name == baseline else runs[baseline]) for name, own in runs.items()}
        counted = [
            {name: ListFigures(**each.model_dump()) for name, each in run.lists.baselines.items()}
            for own in runs.values()
            for run in own
            if run.lists
        ]
        shared = counted[0] if counted and all(each == counted[0] for each in counted) else {}
        return cls(baseline=baseline, sampled=sampled, models=rows, list_baselines=shared)


def _row(runs: list[Trial], baseline: list[Trial]) -> Row:
    aucs, base_aucs = ([r.test.auc for r in group if r.test.auc is not None] for group in (runs, baseline))
    testable = len(aucs) > 1 and len(base_aucs) > 1
    lists = [run.lists for run in runs if run.lists]
    return Row(
        auc=_mean(aucs),
        auc_std=stdev(aucs) if len(aucs) > 1 else None,
        user_auc=_mean(run.test.user_auc for run in runs),
        request_auc=_mean(run.test.request_auc for run in runs),
        log_loss=_mean(run.test.log_loss for run in runs),
        hit=_mean(each.hit for each in lists),
        mrr=_mean(each.mrr for each in lists),
        coverage=_mean(each.coverage for each in lists),
        variety=_mean(each.variety for each in lists),
        validation_auc=_mean(run.validation_auc for run in runs),
        relative_improvement=relative_improvement(fmean(aucs), fmean(base_aucs))
        if aucs and base_aucs
        else None,
        p_value=float(mannwhitneyu(aucs, base_aucs, alternative="greater").pvalue) if testable else None,
        train_seconds=_mean(run.train_seconds for run in runs),
        epoch_seconds=_mean(run.curve[-1]["seconds"] / run.curve[-1]["epoch"] for run in runs if run.curve),
        score_seconds=_mean(run.score_seconds for run in runs),
        seeds=len(runs),
        runs=runs,
    )


def _mean(values: Iterable[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return fmean(known) if known else None
