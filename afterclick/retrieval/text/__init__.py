"""Which items have a like text: by their words, or by a sentence-embedding model."""
