"""A package, so that its tests share one browser, which is closed after the last of them."""
