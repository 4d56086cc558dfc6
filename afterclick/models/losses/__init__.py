"""Auxiliary losses, one to a file."""
