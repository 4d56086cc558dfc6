"""Histories, crowd counts, the relation graph and the encoder."""
