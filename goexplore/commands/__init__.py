"""What the commands in `cli.py` share."""
