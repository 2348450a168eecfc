"""Rewrites of the tensor level, each a pure function from one program to another."""
