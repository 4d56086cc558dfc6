"""Metrics, the gate, model comparison and the TRDI diagnostic."""
