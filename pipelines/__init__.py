"""The one DAG: compile it, run it locally, submit it."""
