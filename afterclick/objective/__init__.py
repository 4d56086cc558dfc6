"""Ordering by purchases or GMV: how likely a click is to become a purchase, and what that is worth."""
