"""Time on the machine. Nothing here computes a value."""
