"""One user's own events: in a log, in an online row, and as arrays for the kernels."""
