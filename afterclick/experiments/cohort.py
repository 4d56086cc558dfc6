"""The users whom a study compares. Every lift, of any day, week or scenario, takes its samples from here."""

from collections.abc import Collection

import numpy as np

from afterclick.experiments.activity import EVERY_ROW, Rows, StudyActivity
from afterclick.experiments.outliers import TRAFFIC, Mask, cap, find_bots
from afterclick.experiments.statistics import Sample

Samples = dict[str, Sample]  # by arm, the baseline first


class Cohort:
    """Everyone enrolled, less those who were bots before the study or during it."""

    def __init__(self, activity: StudyActivity) -> None:
        self.activity = activity
        self.set_aside = find_bots(activity.before) | find_bots(activity.per_user(TRAFFIC))
        self._before = cap({name: column * ~self.set_aside for name, column in activity.before.items()})

    def samples(
        self, names: Collection[str], rows: Rows = EVERY_ROW, enrolled_by: int | None = None
    ) -> Samples:
        """Each arm's capped sums over these rows, for the users who had enrolled by the end of that day."""
        activity, kept = self.activity, ~self.set_aside
        if enrolled_by is not None:
            kept &= activity.first_day <= enrolled_by
        sums = activity.per_user({*names, "clicks"}, rows)
        during = cap({name: column * kept for name, column in sums.items()})
        members = (np.flatnonzero(kept & (activity.arm == index)) for index in range(len(activity.arms)))
        return {
            arm: Sample(
                during={name: during[name][users] for name in names},
                before={name: self._before[name][users] for name in names},
            )
            for arm, users in zip(activity.arms, members, strict=True)
        }

    def capped(self, names: Collection[str]) -> Mask:
        """Those with a sum that the cap lowers, over the whole study or before it."""
        kept = ~self.set_aside
        sums = {name: column * kept for name, column in self.activity.per_user({*names, "clicks"}).items()}
        periods = ((sums, cap(sums)), (self.activity.before, self._before))
        lowered: Mask = np.any([raw[name] > cut[name] for raw, cut in periods for name in names], axis=0)
        return lowered & kept
