"""Machine assembly, both ways."""
