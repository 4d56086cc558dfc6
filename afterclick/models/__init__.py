"""Shared layers, and one file per paper."""
