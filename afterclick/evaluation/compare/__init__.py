"""`afterclick compare`: several models and baselines on one log."""
