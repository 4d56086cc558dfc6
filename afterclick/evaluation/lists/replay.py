"""Ask for the cases' lists by the server's own code, each with what was known at its instant."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from afterclick.evaluation.lists.cases import Case
from afterclick.features.history.activity import KINDS
from afterclick.features.history.row import History
from afterclick.features.history.timeline import Runs, histories_of
from afterclick.features.keys import keys_of
from afterclick.features.offline.dataset import Dataset
from afterclick.inference.candidates import Model, triggers_at
from afterclick.inference.lists import NEW_VISITOR, ListQuery, make_list
from afterclick.inference.ranker import Scorer
from afterclick.progress import Progress, silent


class ListRequest(NamedTuple):
    user_id: str
    time: int
    triggers: list[str]
    history: History
    context: Mapping[str, str | None]


class Replay:
    """A data set has the histories, counts and context of one feature spec, so each model needs its own."""

    def __init__(self, dataset: Dataset, cases: Sequence[Case]) -> None:
        self.aggregates = dataset.aggregate_history()
        histories, contexts = _histories(dataset, cases), _contexts(dataset, cases)
        self.requests = {
            case: ListRequest(
                NEW_VISITOR if case.as_new_visitor else case.user_id or "",
                case.time,
                triggers_at(case.triggers, history, case.time, dataset.spec),
                history,
                contexts.get((case.user_id, case.known_at), {}) if case.targets else {},
            )
            for case, history in zip(cases, histories, strict=True)
        }

    def lists(
        self, model: Model, cases: Sequence[Case], progress: Progress = silent
    ) -> dict[Case, list[str]]:
        lists = {}
        for done, (case, then) in enumerate(at_their_times(model, cases), start=1):
            user_id, now, triggers, history, context = self.requests[case]
            query = ListQuery(user_id=user_id, now=now, triggers=triggers, context=context)
            lists[case] = make_list(query, then, self.aggregates, history).item_ids
            if done % 100 == 0 or done == len(cases):
                progress(f"Asking {model.version} for lists", done, len(cases))
        return lists


def at_their_times(model: Model, cases: Iterable[Case]) -> Iterator[tuple[Case, Model]]:
    """Each case, with the model on the catalogue of its instant."""
    history, then, version = model.catalogue.history, model, None
    for case in cases:
        if version != (own := (history.changes_after(case.time), case.time < history.live_from)):
            then, version = replace(model, catalogue=model.catalogue.at(case.time)), own
        yield case, then


def model_of(scorer: Scorer, dataset: Dataset, name: str) -> Model:
    """The scorer is bound to the data set's catalogue."""
    return Model(name, scorer.ranker.spec, dataset.catalogue(), scorer)


def _histories(dataset: Dataset, cases: Sequence[Case]) -> list[History]:
    """For each case, its user's online row as it then was."""
    keys = keys_of(["" if case.as_new_visitor else case.history_id or case.user_id or "" for case in cases])
    histories = [History()] * len(cases)
    for events in dataset.user_events():
        runs, known_at = Runs.of(events), events["known_at"].to_numpy()
        users, known = runs.users(keys), {}
        for number in np.flatnonzero(users >= 0).tolist():
            start, stop = runs.starts[users[number] * KINDS], runs.starts[(users[number] + 1) * KINDS]
            known[number] = start + np.flatnonzero(known_at[start:stop] < cases[number].time)
        if any(len(rows) for rows in known.values()):
            # Each case stands for a user, since one user's cases see different events.
            numbers = np.repeat(list(known), [len(rows) for rows in known.values()])
            theirs = events.take(np.concatenate(list(known.values()))).drop_columns("user_id")
            theirs = theirs.append_column("user_id", pa.array(numbers).cast(pa.string()))
            for batch in histories_of(theirs, len(known)):
                for name, history in batch.items():
                    histories[int(name)] = history
    return histories


def _contexts(dataset: Dataset, cases: Sequence[Case]) -> dict[tuple[str | None, int], dict[str, str | None]]:
    instants, names = pa.array([case.known_at for case in cases], pa.int64()), dataset.spec.context
    users = pa.array([case.user_id for case in cases], pa.string())
    return {
        (row["user_id"], row["known_at"]): {name: row[f"context_{i}"] for i, name in enumerate(names)}
        for table in dataset.targets()
        for row in table.filter(
            pc.and_(
                pc.is_in(table["known_at"], instants), pc.is_in(table["user_id"].cast(pa.string()), users)
            )
        ).to_pylist()
    }
