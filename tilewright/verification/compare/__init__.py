"""Compares oracle, golden model and RTL, and explains the first difference."""
