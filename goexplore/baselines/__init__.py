"""An agent on its own: no archive, and no restoring."""
