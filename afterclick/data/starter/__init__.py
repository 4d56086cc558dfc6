"""`afterclick init`: a starter config for a log, with the reason for each choice in it."""
