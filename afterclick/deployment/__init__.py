"""Which models are live, and the rules by which that changes."""
