"""Finding candidates for a request that brings none."""
