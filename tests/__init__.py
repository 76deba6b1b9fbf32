"""A regular package, so that another one named `tests`, which some installed projects ship, cannot hide it."""
