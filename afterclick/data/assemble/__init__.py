"""From events as they were read to labelled requests, split by time."""
