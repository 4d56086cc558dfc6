"""Columns of numbers, tags and vectors, as dense features and embedded fields that every model reads."""
