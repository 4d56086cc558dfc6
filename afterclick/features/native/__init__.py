"""Numba plumbing: hashing, searching and sorting. Adding a feature needs none of it."""
