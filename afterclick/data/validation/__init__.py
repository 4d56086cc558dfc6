"""Checking a log before anything learns from it."""
