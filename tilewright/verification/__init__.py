"""The tools that check the design."""
