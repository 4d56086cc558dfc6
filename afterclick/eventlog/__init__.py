"""The server's log of requests and events, and the sums that are kept with it."""
