"""How good a model's retrieved lists are, on the clicks and orders of the test split."""
