"""Kubeflow components, each a thin call into the library."""
