"""What `feast apply` registers. AFTERCLICK_FEATURE_SOURCES names the `sources` folder of a run's data set."""

import os
from pathlib import Path

from afterclick.feature_repo import views

_folder = Path(os.environ["AFTERCLICK_FEATURE_SOURCES"])

user, source, target = views.user, views.source, views.target
user_events, user_history = views.user_events(_folder), views.user_history()
(
    item_stats,
    attribute_stats,
    brand_stats,
    trigger_stats,
    trigger_attribute_stats,
    transition,
    complementary,
    popularity,
) = views.aggregate_views(_folder)
training, serving = views.services(_folder)
