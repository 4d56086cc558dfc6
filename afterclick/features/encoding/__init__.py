"""From features to one model's tensors: vocabularies and scaling."""
