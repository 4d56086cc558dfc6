"""afterclick: what to show after a click, and proof that each new model beats the last."""
