"""What the log holds: its formats, and the order in which it is read."""
