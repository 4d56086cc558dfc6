"""The YAML config: one file per section, gathered in `root`."""
