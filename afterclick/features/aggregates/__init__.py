"""Counts across all users, which can be read as of any refresh."""
