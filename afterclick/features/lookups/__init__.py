"""Kernels that look up the facts from which the dense features are computed."""
