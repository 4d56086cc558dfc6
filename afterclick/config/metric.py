"""The metrics that can decide a study. Apart from the sections, so that --help need not import pydantic."""

from typing import Literal

PrimaryMetric = Literal["ctr", "cvr", "ctcvr", "revenue", "gmv", "total_gmv"]

MIN_DAYS = 7.0  # a shorter study has not seen every day of the week
