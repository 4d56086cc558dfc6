"""The dense features. Each is one function of a request's facts, and of a candidate's if it is about one.

Importing a module declares its features, so the order below is the order of the columns.
"""

from afterclick.features.definitions import item, own_events, request, trigger
from afterclick.features.definitions.registry import CANDIDATE_FEATURES, REQUEST_FEATURES

__all__ = ["CANDIDATE_FEATURES", "REQUEST_FEATURES", "item", "own_events", "request", "trigger"]
