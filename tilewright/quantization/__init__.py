"""Float models to integers, and what that costs in accuracy."""
