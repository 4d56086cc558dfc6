"""Keep what serving reads in step with the event log."""
