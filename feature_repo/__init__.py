"""afterclick's own Feast repository: its views, its stores, and the folder that Feast's SDK opens."""
