"""Fetches, checks and dispatches instructions, and runs the scalar and control ones."""
