"""From a validated log to a stored data set of point-in-time features."""
