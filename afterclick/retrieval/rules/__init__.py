"""The shop's rules at work: what may be retrieved, and how the scored candidates become a list."""
