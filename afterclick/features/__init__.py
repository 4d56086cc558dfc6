"""Histories, aggregates, the relation graph and the encoder."""
