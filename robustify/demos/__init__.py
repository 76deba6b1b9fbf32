"""Demonstrations: checking, shortening and probing them, and the form in which training uses them."""
