"""Both phases by turns, on many layouts of one task."""
