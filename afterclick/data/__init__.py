"""Read and validate logs, and assemble their requests."""
