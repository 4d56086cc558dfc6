"""After a click, where among 20 items does the shopper's next click come?"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.lists.cases import Case, Figures, Recommend, Task

K = 20
VISIT_GAP = pd.Timedelta(minutes=30)
_USERS, _CLICKS_KNOWN = 2500, 50


class NextClick:
    """The test events of a sample of users. A case is a click that has another after it in the same visit."""

    columns = ("Hit", "MRR", "Hit, new to the user", "Hit, as papers count", "Coverage")

    def __init__(self, task: Task) -> None:
        self.user_ids = set(np.random.default_rng(0).permutation(sorted(set(task.test.user_id)))[:_USERS])
        self._events = list(task.test[task.test.user_id.isin(self.user_ids)].itertuples(index=False))
        self.cases: dict[int, Case] = {}  # by the place of the trigger among the events
        self._reloads = 0  # next clicks on the trigger itself, which no list may hold

        earlier = task.train[task.train.user_id.isin(self.user_ids) & (task.train.event == "click")]
        clicks = defaultdict(list, earlier.groupby("user_id").item_id.agg(list).items())
        latest: dict[str, int] = {}
        for place, event in enumerate(self._events):
            if event.event != "click":
                continue
            user_id = event.user_id
            trigger = self._events[latest.get(user_id, place)]
            if trigger.timestamp < event.timestamp <= trigger.timestamp + VISIT_GAP:
                if trigger.item_id == event.item_id:
                    self._reloads += 1
                else:
                    known = clicks[user_id][-_CLICKS_KNOWN:]
                    case = Case(user_id, [trigger.item_id], [event.item_id], known, trigger.timestamp)
                    self.cases[latest[user_id]] = case
            clicks[user_id].append(event.item_id)
            latest[user_id] = place

    def measure(self, recommend: Recommend, observe: Callable[[Any], None] = lambda event: None) -> Figures:
        """The system observes each event in turn, and is asked for a list straight after each trigger."""
        places, is_new, shown = [], [], set()
        for number, event in enumerate(self._events):
            observe(event)
            if case := self.cases.get(number):
                items, (wanted,) = recommend(case, K), case.wanted
                places.append(1 + items.index(wanted) if wanted in items else np.inf)
                is_new.append(wanted not in case.clicks)
                shown.update(items)
        place = np.array(places)
        # Papers let the trigger head the list, so a reload is a hit and the others have one place less.
        as_papers = np.concatenate([place < K, np.ones(self._reloads, bool)])
        samples = place <= K, 1 / place, place[np.array(is_new, bool)] <= K, as_papers
        means = [float(sample.mean()) if len(sample) else None for sample in samples]
        return dict(zip(self.columns, [*means, len(shown)], strict=True))
