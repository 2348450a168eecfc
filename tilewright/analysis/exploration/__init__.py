"""The search for the best machine."""
