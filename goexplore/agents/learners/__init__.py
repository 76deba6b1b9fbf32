"""How agents learn. Each file holds one algorithm with its networks, and `learn` returns its metrics."""
