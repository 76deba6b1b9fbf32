"""How agents learn. Each algorithm is beside its networks, and `learn` returns its metrics."""
