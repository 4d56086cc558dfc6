"""What lasts: bundles, deployment state and the event log."""
