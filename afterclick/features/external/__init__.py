"""Features from a team's own Feast repository, as further inputs of a model."""
