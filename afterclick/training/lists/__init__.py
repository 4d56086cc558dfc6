"""Training retrieval, and turning what it retrieves into examples for the ranker."""
