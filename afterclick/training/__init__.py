"""The PyTorch loop and its Ray Train launcher."""
