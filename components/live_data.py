"""Which run's data is online. It changes only when a model goes live, and never for much less data."""

from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from afterclick.clock import micros
from afterclick.components.run import Challenger, Run
from afterclick.config.gate import GateConfig
from afterclick.db.database import open_database, writing
from afterclick.db.variables import Variable
from afterclick.deployment.store import open_deployments
from afterclick.errors import InputError
from afterclick.progress import Progress, silent
from afterclick.settings import Settings

if TYPE_CHECKING:
    from afterclick.data.validation.result import Validation
    from afterclick.features.offline.dataset import Dataset

_LIVE_SIZE = Variable[dict[str, Any] | None]("live_data_size", None)
_LIVE_DATASET = Variable[dict[str, str]]("live_dataset", {})  # by its run and recipe


class DataSize(NamedTuple):
    requests: int  # that are examples, so no one user can swell them
    items: int  # of the items file, or else of the log
    first: int
    last: int
    is_cut: bool = False  # split.window left older events out


def measure_data(run: Run, validation: "Validation", *, is_cut: bool) -> DataSize:
    from afterclick.data.log import Log

    log = Log.open(run.log)
    available = log.items()["available"]  # null for an item that no items file lists
    items = len(available) - available.null_count or len(available)
    return DataSize(sum(validation.requests.values()), items, log.summary.first, log.summary.last, is_cut)


def check_against_live(settings: Settings, size: DataSize, gate: GateConfig) -> None:
    if shortfall := _shortfall(size, _live_size(settings), gate):
        raise InputError(
            f"This run has much less data than what is live: {shortfall}. It would shrink the live "
            "catalogue, counts and histories, so it was stopped, and nothing has changed. Look for a file "
            "that is missing or cut short. To try a sample, add --set deploy.strategy=none. If less data "
            "is right, add --set gate.min_data=0."
        )


def put_online(run: Run, challengers: Sequence[Challenger], progress: Progress) -> dict[str, Any]:
    """Replace the live features with the data sets of these models."""
    if not challengers:
        return {}
    from afterclick.feature_repo.apply import apply_definitions, repository_location
    from afterclick.features.offline.dataset import Dataset, Layout
    from afterclick.online.materialize import materialize

    # Each data set rewrites the histories, whose derived triggers follow its spec. The first model's stay.
    for location in reversed(dict.fromkeys(each.dataset for each in challengers)):
        dataset = Dataset.open(location)
        found = materialize(dataset, run.settings, attribution=run.config.attribution, progress=progress)
    sources = Layout(dataset.location).sources
    apply_definitions(run.settings, dataset.spec, sources, repository_location(run.settings))
    with writing(open_database(run.settings)) as connection:
        _LIVE_SIZE.set(connection, run.read("size"))
        _LIVE_DATASET.set(connection, {"run": run.name, "recipe": challengers[0].recipe_name})
    open_deployments(run.settings).note_features_online([each.version for each in challengers])
    return found


def live_run(settings: Settings) -> str | None:
    """The run whose data set the Feast registry names."""
    return _live_dataset(settings).get("run")


def readable_dataset(settings: Settings, run_name: str | None) -> "Dataset":
    """The live data set, or else the first of a run."""
    from afterclick.features.offline.dataset import Dataset, Layout

    runs = Run.newest_first(settings)
    kept = {run.name: run for run in runs if Layout(run.folder / "dataset").manifest.exists()}
    if run_name is None:
        if (live := _live_dataset(settings)).get("run") in kept:
            challengers = kept[live["run"]].challengers
            return Dataset.open(
                next(each.dataset for each in challengers if each.recipe_name == live["recipe"])
            )
    elif run_name in kept:
        return Dataset.open(kept[run_name].folder / "dataset")
    fault = f"No features of run {run_name} are kept" if run_name else "No run of this release has gone live"
    raise InputError(f"{fault}. The runs that --run can name: {', '.join(kept) or 'none'}.")


def bring_online(settings: Settings, names: Iterable[str]) -> None:
    """Give these versions their features, if their runs did not, before they serve.

    Data that is older or much smaller than what is live replaces nothing, and only fills what is missing.
    """
    deployments = open_deployments(settings)
    versions = deployments.state().versions
    for version in (versions[name] for name in names if name in versions and versions[name].awaits_features):
        run = Run(settings, version.run or "")
        if not run.has("plan"):
            raise InputError(
                f"The features of {version.name} are not online yet, and its run is not in {run.folder.url}. "
                "Check AFTERCLICK_STORAGE_URL, or train it again."
            )
        (challenger,) = (each for each in run.challengers if each.version == version.name)
        size, live = DataSize(**run.read("size")), _live_size(settings)
        if live is None or (size.last >= live.last and not _shortfall(size, live, run.config.gate)):
            put_online(run, [challenger], silent)
        else:
            from afterclick.features.offline.dataset import Dataset
            from afterclick.online.supplement import supplement

            supplement(Dataset.open(challenger.dataset), settings)
            deployments.note_features_online([version.name])


def _shortfall(size: DataSize, live: DataSize | None, gate: GateConfig) -> str | None:
    if live is None:
        return None
    # A window that is shorter on purpose holds less, but not less for each day.
    share = min(1, (size.last - size.first) / max(1, live.last - live.first)) if size.is_cut else 1
    counts = {"requests": (size.requests, live.requests), "items": (size.items, live.items)}
    short = [
        f"{own:,} {name} against {usual:,}"
        for name, (own, usual) in counts.items()
        if own < gate.min_data * share * usual
    ]
    return ", and ".join(short) or None


def _live_dataset(settings: Settings) -> dict[str, str]:
    with open_database(settings).connect() as connection:
        return _LIVE_DATASET.get(connection)


def _live_size(settings: Settings) -> DataSize | None:
    with open_database(settings).connect() as connection:
        if size := _LIVE_SIZE.get(connection):
            return DataSize(**size)
    # A run of format 1 has no plan, and went online unless it was refused.
    for run in Run.newest_first(settings):
        if run.has("outcome") and not run.has("plan") and run.read("outcome")["status"] != "refused":
            found = run.read("validate")
            first, last = (micros(datetime.fromisoformat(found[end])) for end in ("first", "last"))
            # Its records do not give the size of an items file.
            items = 0 if run.read("config")["data"]["items"] else found["items"]
            return DataSize(sum(found["requests"].values()), items, first, last)
    return None
