"""Judge a challenger, beside the champion, on the test requests."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from afterclick import metrics
from afterclick.data.log import Log
from afterclick.data.schema import SET_ASIDE
from afterclick.errors import InputError
from afterclick.evaluation.lists.measure import Measured, Rival, measure_lists
from afterclick.evaluation.results import CalibrationBin, Champion, Drift, Estimate, Evaluation, Refit, Slice
from afterclick.evaluation.sales import measure_sales
from afterclick.evaluation.scoring import OUTCOMES, SCORES, SLICES, ScoredModel, ShardScoring, summarise
from afterclick.evaluation.smoke import smoke_test
from afterclick.evaluation.uncertainty import auc_difference, auc_estimate
from afterclick.features.offline.build import build_dataset
from afterclick.features.offline.dataset import Dataset
from afterclick.features.offline.parallel import Mapper
from afterclick.features.spec import UnusableFeatureError
from afterclick.inference.bundle import BundleError, BundleInfo, judged_part, load_bundle, read_info
from afterclick.inference.ranker import Scorer
from afterclick.progress import Progress, silent
from afterclick.storage import Location
from afterclick.training.profile import stability_indices
from afterclick.training.validation import sample

_PREDICTIONS = pa.schema([("request_id", pa.string()), ("item_id", pa.string()), ("score", pa.float32())])


def evaluate(
    log: Log,
    dataset: Dataset,
    challenger: Location,
    champion: Location | None,
    out: Location,
    *,
    mapper: Mapper = map,
    progress: Progress = silent,
) -> Evaluation:
    """Evaluate the bundle `challenger`, which learnt from `dataset`, and write out/predictions.parquet.

    Of a bundle that was refit, the weights from before are judged, and the refit is only checked.
    """
    scratch, info = out / "scratch", read_info(challenger)
    rival = rival_info = no_champion = None
    if champion:
        try:
            rival_info = _usable(load_bundle(judged_part(champion)).info)
        except (BundleError, UnusableFeatureError) as error:
            # It cannot serve either, and only a new model can put that right.
            no_champion = f"There is no comparison with the champion. {error}"
        else:
            own = dataset
            if rival_info.spec != dataset.spec:
                own = build_dataset(
                    log, rival_info.spec, scratch / "features", splits=("test",), mapper=mapper
                )
            rival = ScoredModel(judged_part(champion), own.location)

    judged, deployed = (
        ScoredModel(bundle, dataset.location) for bundle in (judged_part(challenger), challenger)
    )
    scoring = ShardScoring(judged, rival, scratch / "scores")
    files = _score(scoring, mapper, progress)
    table = _gather(files, _set_aside(judged.scorer, dataset), out / "predictions.parquet")
    bundle_fault, measured = smoke_test(deployed.scorer, info, dataset), Measured(None, [], [])
    sales_lists = None
    if not bundle_fault:
        live = None
        if rival and rival_info:
            live = Rival(rival.scorer, Dataset.open(rival.dataset), rival_info.trained_until)
        measured = measure_lists(judged.scorer, dataset, live, progress=progress)
        if sales := judged.scorer.sales:
            sales_lists = measure_lists(
                judged.scorer, dataset, live, worth=sales.worth, with_sources=False, progress=progress
            ).lists
    scratch.delete()

    clicked, scores, users = _columns(table, "clicked", "score", "user")
    if not (np.isfinite(scores).all() and np.isfinite(table["expected"].to_numpy()).all()):
        raise InputError(f"The model {info.label} gives some test impressions a score that is not a number.")
    # A champion is not judged on requests whose labels it has seen.
    unseen = table.filter(pc.field("time") >= rival_info.trained_until) if rival_info else table.slice(0, 0)
    return Evaluation(
        label=info.label,
        test=summarise(table, scores),
        auc=auc_estimate(clicked, scores, users),
        purchase_auc=None
        if table["purchase_score"].null_count
        else _auc(table, "purchased", "purchase_score"),
        sampled=dataset.summary.sampled,
        roc=metrics.roc_curve(clicked, scores),
        calibration=[
            CalibrationBin(impressions=n, predicted=predicted / n, observed=observed / n)
            for n, predicted, observed in zip(*metrics.calibration_bins(clicked, scores), strict=True)
        ],
        calibration_error=metrics.calibration_error(clicked, scores),
        slices=[_slice(name, table, unseen) for name in SLICES if pc.any(table[name]).as_py()],
        lists=measured.lists,
        objective=judged.scorer.ranker.objective,
        sales=measure_sales(table, unseen, sales_lists) if judged.scorer.sales else None,
        example_lists=measured.examples,
        sources=measured.sources,
        champion=_champion(champion.name, rival_info, unseen) if champion and rival_info else None,
        no_champion=no_champion,
        drift=_drift(rival_info, dataset) if rival_info else [],
        bundle_fault=bundle_fault,
        refit=None if judged == deployed else _refit(judged.scorer, deployed.scorer, dataset),
        predictions=(out / "predictions.parquet").url,
    )


def _usable(info: BundleInfo) -> BundleInfo:
    """Raises if the team's Feast repository no longer has the model's features."""
    if info.spec.feast_features:
        from afterclick.features.external.repository import Repository  # late: Feast takes seconds to load

        Repository(info.spec)
    return info


def _score(scoring: ShardScoring, mapper: Mapper, progress: Progress) -> list[Location]:
    indices = [index for index, shard in enumerate(scoring.challenger.shards) if shard.impressions]
    for done, _ in enumerate(mapper(scoring, indices), start=1):
        progress("Scoring the test set", done, len(indices))
    return [scoring.file(index) for index in indices]


def _set_aside(scorer: Scorer, dataset: Dataset) -> Iterator[pa.Table]:
    """Predictions for the test impressions that count in no metric."""
    for shard in dataset.shards(SET_ASIDE):
        scored = shard.ids().append_column("score", [scorer.score(shard.features()).click])
        yield scored.select(_PREDICTIONS.names).cast(_PREDICTIONS)


def _gather(files: list[Location], others: Iterator[pa.Table], predictions: Location) -> pa.Table:
    """Stream the ids into the predictions file, and return the rest, some 50 bytes an impression."""
    kept = pa.unify_schemas([OUTCOMES, SCORES])
    tables = [kept.empty_table()]
    with predictions.writing() as stream, pq.ParquetWriter(stream, _PREDICTIONS) as writer:
        for file in files:
            table = file.read_parquet()
            writer.write_table(table.select(_PREDICTIONS.names))
            tables.append(table.select(kept.names))
        for table in others:
            writer.write_table(table)
    return pa.concat_tables(tables)


def _columns(table: pa.Table, *names: str) -> list[Any]:
    return [table[name].to_numpy() for name in names]


def _auc(table: pa.Table, label: str, score: str) -> float | None:
    return metrics.auc(*_columns(table, label, score))


def _difference(table: pa.Table) -> Estimate | None:
    return auc_difference(*_columns(table, "clicked", "score", "champion_score", "user"))


def _slice(name: str, table: pa.Table, unseen: pa.Table) -> Slice:
    rows = table.filter(table[name])
    return Slice(
        name=name,
        impressions=len(rows),
        share=len(rows) / len(table),
        auc=_auc(rows, "clicked", "score"),
        difference=_difference(unseen.filter(unseen[name])),
    )


def _champion(version: str, info: BundleInfo, unseen: pa.Table) -> Champion:
    clicked, scores, champion_scores = _columns(unseen, "clicked", "score", "champion_score")
    return Champion(
        version=version,
        impressions=len(unseen),
        auc=metrics.auc(clicked, champion_scores),
        challenger_auc=metrics.auc(clicked, scores),
        difference=_difference(unseen),
        earlier_auc=info.metrics.get("test", {}).get("auc"),
        calibration_error=metrics.calibration_error(clicked, champion_scores),
        roc=metrics.roc_curve(clicked, champion_scores),
    )


def _refit(judged: Scorer, refit: Scorer, dataset: Dataset) -> Refit | None:
    pieces = [(f.clicked, judged.score(f).click, refit.score(f).click) for f in sample(dataset, "test")]
    if not pieces:
        return None
    clicked, before, after = (np.concatenate(column) for column in zip(*pieces, strict=True))
    return Refit(
        auc=metrics.auc(clicked, after),
        judged_auc=metrics.auc(clicked, before),
        calibration_error=metrics.calibration_error(clicked, after),
    )


def _drift(champion: BundleInfo, dataset: Dataset) -> list[Drift]:
    indices = stability_indices(champion.profile, sample(dataset, "test"))
    return [Drift(feature=name, psi=psi) for name, psi in sorted(indices.items(), key=lambda item: -item[1])]
