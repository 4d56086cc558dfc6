"""The names and columns of the views. Nothing here imports Feast, which takes seconds."""

PROJECT = "afterclick"

USER = "user_id"

USER_EVENTS = "user_events"
USER_HISTORY = "user_history_v3"  # the suffix is the format version of the online rows
ROW = "row"  # that view's one feature
