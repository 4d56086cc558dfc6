"""One file for each source of candidates. `retrieval/source.py` has what they all implement."""
