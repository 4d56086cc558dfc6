"""The changes that may be made to what is live, and those that are refused."""

import math
from collections.abc import Sequence
from itertools import count, pairwise

from afterclick.clock import DAY, wall_clock
from afterclick.config.metric import PrimaryMetric
from afterclick.deployment.state import (
    BUCKETS,
    CONTROL,
    PASSTHROUGH,
    TREATMENT,
    Change,
    Experiment,
    Holdout,
    Outcome,
    Ramp,
    State,
    Study,
    Version,
    Waiting,
)
from afterclick.errors import InputError

MAX_NAME_LENGTH = 64
MAX_HELD_OUT = 0.5
ROLLBACK_DEPTH = 10
RECENT_BUNDLES = 10
ABANDONED_AFTER = 7 * DAY


class Editor:
    """Edits a copy of the state in memory, and notes each change with its reason."""

    def __init__(self, state: State, now: int) -> None:
        self.state = state
        self.now = now
        self.changes: list[Change] = []

    def reserve_version(self, wall_time: int) -> str:
        self.state.last_number += 1
        name = f"v{self.state.last_number}"
        self.state.reserved[name] = wall_time
        return name

    def record(self, version: Version) -> None:
        self.state.reserved.pop(version.name, None)
        self.state.versions.setdefault(version.name, version.model_copy(update={"created_at": self.now}))

    def promote(self, version: str, reason: str) -> None:
        self._check_servable(version)
        self._check_no_experiment("change the champion")
        if version != self.state.champion:
            self._set_champion(version, reason)

    def rollback(self, reason: str) -> None:
        state = self.state
        if not state.former_champions and not state.experiment:
            raise InputError("There is no earlier champion to go back to.")
        if experiment := state.experiment:
            self._end(experiment, "rolled back", reason)
        # Nobody who is rolling back wants another new model to go live.
        self._drop_from_queue(state.queue, reason)
        if state.former_champions:
            previous = state.former_champions.pop()
            if state.recipe(previous) == state.recipe(self._champion()) != PASSTHROUGH:
                for holdout in state.running_holdouts:
                    self._undo_retrain(holdout, previous, reason)
            self.note(f"Rolled back from {state.champion} to {previous}", reason)
            state.champion = previous

    def start_experiment(
        self,
        name: str,
        treatments: Sequence[str],
        share: float,
        metric: PrimaryMetric,
        min_days: float,
        auto_stop: bool,
        reason: str,
    ) -> None:
        state = self.state
        self._check_new_name(name)
        self._check_no_experiment("start another")
        if not treatments:
            raise InputError("An experiment needs at least one treatment.")
        arms = {CONTROL: self._champion()}
        for number, version in enumerate(treatments, start=1):
            self._check_servable(version)
            arms[TREATMENT if number == 1 else f"{TREATMENT}-{number}"] = version
        state.period += 1
        state.experiments[name] = Experiment(
            name=name,
            arms=arms,
            share=_share_per_arm(share, len(arms)),
            metric=metric,
            min_days=_checked_days(min_days),
            auto_stop=auto_stop,
            ramps=[Ramp(at=self.now, share=_share_per_arm(share, len(arms)))],
            started_at=self.now,
            first_period=state.period,
        )
        state.queue = [waiting for waiting in state.queue if waiting.version not in treatments]
        tested = f"{', '.join(treatments)} against {arms[CONTROL]}"
        self.note(f"Experiment {name!r} started: {tested}, {_percent(share)} per arm", reason)

    def ramp_experiment(self, name: str, share: float, reason: str) -> None:
        experiment = self.state.experiment_named(name)
        _check_running(experiment)
        before, experiment.share = experiment.share, _share_per_arm(share, len(experiment.arms))
        earlier = experiment.ramps or [Ramp(at=experiment.started_at, share=before)]
        experiment.ramps = [*earlier, Ramp(at=self.now, share=experiment.share)]
        self.note(f"Experiment {name!r} ramped from {_percent(before)} to {_percent(share)} per arm", reason)

    def stop_experiment(self, name: str, ship: str | None, reason: str) -> None:
        """`ship` names the arm whose version becomes champion."""
        experiment = self.state.experiment_named(name)
        _check_running(experiment)
        if ship is not None and ship not in experiment.arms:
            raise InputError(f"Experiment {name!r} has no arm {ship!r}, only {', '.join(experiment.arms)}.")
        self._end(experiment, f"shipped {experiment.arms[ship]}" if ship else "stopped", reason)
        if ship:
            self.promote(experiment.arms[ship], f"Shipped from experiment {name!r}.")
        # A later model of a recipe that has just lost must not get the next turn.
        lost = set(map(self._lineage, experiment.arms.values())) - {self._lineage(self._champion())}
        tested = set(map(self.state.recipe, experiment.arms.values()))
        queue = self.state.queue
        decided = [
            w for w in queue if self._lineage(w.version) in lost or self.state.recipe(w.version) in tested
        ]
        self._drop_from_queue(decided, f"Experiment {name!r} has tested its recipe.")
        if self.state.queue:
            self.try_or_queue(self.state.queue.pop(0))

    def start_holdout(
        self,
        name: str,
        share: float,
        version: str | None,
        metric: PrimaryMetric,
        min_days: float,
        reason: str,
    ) -> None:
        state = self.state
        self._check_new_name(name)
        self._check_no_experiment("start a holdout")
        champion = self._champion()
        version = version or champion
        self._check_servable(version)
        held = sum(holdout.share for holdout in state.running_holdouts)
        if not 1 / BUCKETS <= share <= round(MAX_HELD_OUT - held, 4):
            raise InputError(
                f"A holdout's share must be at least {1 / BUCKETS}, and holdouts may keep {MAX_HELD_OUT} of "
                f"users in all, of which {held:g} are taken. Got {share:g}."
            )
        state.period += 1
        state.holdouts[name] = Holdout(
            name=name,
            version=version,
            share=round(share, 4),
            buckets=round(round(share, 4) / (1 - held) * BUCKETS),
            behind=[holdout.name for holdout in state.running_holdouts],
            metric=metric,
            min_days=_checked_days(min_days),
            started_at=self.now,
            first_period=state.period,
        )
        self.mark_outdated(state.outdated)
        self.note(f"Holdout {name!r} started: {_percent(share)} of users stay on {version}", reason)

    def stop_holdout(self, name: str, reason: str) -> None:
        holdout = self.state.holdout_named(name)
        _check_running(holdout)
        self._end(holdout, "stopped", reason)

    def release_bundles(self, loaded: set[str], wall_time: int) -> list[str]:
        """Give up the bundles that nothing refers to, and return their names."""
        state = self.state
        within_reach = [version for former in state.former_champions for version in state.siblings(former)]
        # A holdout that began on a version of another run goes back to that.
        replaced = [state.versions[name].compared_with for name in within_reach if name != PASSTHROUGH]
        held_out = {state.recipe(holdout.version) for holdout in state.running_holdouts}
        held_out -= {state.recipe(former) for former in state.former_champions}
        kept = {
            *loaded,
            *state.versions_in_use,
            *within_reach,
            *(name for name in replaced if name and state.recipe(name) in held_out),
            *(version for experiment in state.experiments.values() for version in experiment.arms.values()),
            *(holdout.version for holdout in state.holdouts.values()),
            *list(state.versions)[-RECENT_BUNDLES:],
        }
        unused = [name for name, version in state.versions.items() if version.has_bundle and name not in kept]
        for name in unused:
            state.versions[name].has_bundle = False
        abandoned = [name for name, since in state.reserved.items() if wall_time - since > ABANDONED_AFTER]
        for name in abandoned:
            del state.reserved[name]
        return unused + abandoned

    def try_or_queue(self, waiting: Waiting) -> Outcome:
        state, version, config = self.state, waiting.version, waiting.config
        if running := state.experiment:
            # A retrain or a successor takes its predecessor's place in the queue.
            entries = [*state.queue, waiting]
            before, state.queue = state.queue, list({self._lineage(e.version): e for e in entries}.values())
            reason = (
                f"{version} is {self._novelty(version)}, and waits for experiment {running.name!r} to end."
            )
            if state.queue != before:
                self.note(f"{version} joined the queue", reason)
            return Outcome(status="queued", reason=reason)
        stem = f"{version}-vs-{state.champion}"
        names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
        name = next(name for name in names if name not in state.experiments and name not in state.holdouts)
        reason = f"{version} is {self._novelty(version)}, and meets {state.champion} in experiment {name!r}."
        self.start_experiment(
            name, [version], config.share, config.metric, config.min_days, config.auto_stop, reason
        )
        return Outcome(status="live", reason=reason)

    def replace_recipe(self, version: str, reason: str) -> None:
        """Put a version wherever its recipe serves."""
        state, recipe = self.state, self.state.recipe(version)
        for holdout in state.running_holdouts:
            if state.recipe(holdout.version) == recipe:
                self.note(f"{version} replaced {holdout.version} in holdout {holdout.name!r}", reason)
                holdout.version = version
        if experiment := state.experiment:
            for arm, old in experiment.arms.items():
                if state.recipe(old) == recipe:
                    self.note(f"{version} replaced {old} as {arm} of experiment {experiment.name!r}", reason)
                    experiment.arms[arm] = version
        if state.recipe(self._champion()) == recipe:
            self._set_champion(version, reason)

    def mark_outdated(self, recipes: list[str]) -> None:
        state = self.state
        state.outdated = recipes
        for holdout in state.running_holdouts:
            feast = " or a Feast feature that it reads" if state.reads_feast(holdout.version) else ""
            frozen = (
                f"Holdout {holdout.name!r} keeps the bundle {holdout.version}, as the code that trained it"
                f"{feast} has changed. So the lift also shows that model growing stale."
            )
            holdout.frozen = frozen if state.recipe(holdout.version) in recipes else None

    def _set_champion(self, version: str, reason: str) -> None:
        state = self.state
        formers = [*state.former_champions, *filter(None, [state.champion])]
        if len(formers) > ROLLBACK_DEPTH:
            # Retrains go first, or ten nights would put the recipe before them out of reach.
            retrained = (
                i for i, pair in enumerate(pairwise(formers)) if len({*map(state.recipe, pair)}) == 1
            )
            del formers[next(retrained, 0)]
        state.former_champions, state.champion = formers, version
        self.note(f"{version} became champion", reason)

    def _undo_retrain(self, holdout: Holdout, previous: str, reason: str) -> None:
        """Give it a model as old as `previous`, the champion that is coming back."""
        state = self.state
        recipe = state.recipe(holdout.version)
        if recipe == state.recipe(previous):
            restored = previous if holdout.version == state.champion else None
        else:
            restored = next((v for v in state.siblings(previous) if state.recipe(v) == recipe), None)
            if restored is None and holdout.version in state.siblings(self._champion()):
                # The two were first retrained together on the night that is being undone.
                restored = state.versions[holdout.version].compared_with
        if restored and restored != holdout.version and state.versions[restored].has_bundle:
            holdout.version = restored
            self.note(f"{restored} serves holdout {holdout.name!r} again", reason)

    def _drop_from_queue(self, dropped: list[Waiting], reason: str) -> None:
        for waiting in dropped:
            self.note(f"{waiting.version} left the queue", reason)
        self.state.queue = [waiting for waiting in self.state.queue if waiting not in dropped]

    def _lineage(self, version: str) -> str:
        return self.state.lineage(self.state.recipe(version))

    def _novelty(self, version: str) -> str:
        champion = self._champion()
        is_successor = self._lineage(version) == self._lineage(champion)
        return f"the recipe of {champion} with newer code" if is_successor else "a new recipe"

    def _end(self, study: Study, outcome: str, reason: str) -> None:
        self.state.period += 1
        study.ended_at, study.end_period, study.outcome = self.now, self.state.period, outcome
        self.note(f"{type(study).__name__} {study.name!r} ended: {outcome}", reason)

    def note(self, action: str, reason: str) -> None:
        self.changes.append(Change(at=wall_clock(), action=action, reason=reason))

    def _champion(self) -> str:
        if self.state.champion is None:
            raise InputError(
                "There is no champion yet. Train one with `afterclick run`, "
                f"or begin from your present ranker with `afterclick promote {PASSTHROUGH}`."
            )
        return self.state.champion

    def _check_servable(self, name: str) -> None:
        if name == PASSTHROUGH:
            return
        version = self.state.versions.get(name)
        if version is None:
            raise InputError(f"There is no version {name!r}. `afterclick status` lists them.")
        if not version.passed:
            raise InputError(f"The gate refused {name}, so it cannot serve. {' '.join(version.reasons)}")
        if not version.has_bundle:
            raise InputError(f"The bundle of {name} was cleaned up, as nothing referred to it.")

    def _check_no_experiment(self, wish: str) -> None:
        if running := self.state.experiment:
            raise InputError(f"Experiment {running.name!r} is running. Stop it before you {wish}.")

    def _check_new_name(self, name: str) -> None:
        if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable() and name == name.strip()):
            raise InputError(
                f"A name is 1 to {MAX_NAME_LENGTH} printable characters, with no space at either end. "
                f"Got {name!r}."
            )
        if name in self.state.experiments or name in self.state.holdouts:
            raise InputError(f"The name {name!r} has been used. A new name gives a fresh split of the users.")


def _check_running(study: Study) -> None:
    if not study.running:
        raise InputError(f"{type(study).__name__} {study.name!r} has already ended: {study.outcome}.")


def _share_per_arm(share: float, arms: int) -> float:
    if not 1 / BUCKETS <= share <= 1 / arms:
        raise InputError(
            f"The share is per arm, so with {arms} arms it must be between {1 / BUCKETS} "
            f"and {BUCKETS // arms / BUCKETS}. Got {share:g}."
        )
    return min(round(share * BUCKETS), BUCKETS // arms) / BUCKETS


def _checked_days(min_days: float) -> float:
    if not 0 <= min_days < math.inf:
        raise InputError(f"The fewest days before a verdict must be 0 or more. Got {min_days:g}.")
    return min_days


def _percent(share: float) -> str:
    return f"{share * 100:g}%"
