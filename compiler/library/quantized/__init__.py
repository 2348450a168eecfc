"""Fixed-point recipes in PTO primitives, free of any model format."""
