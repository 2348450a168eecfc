"""Compiles the expressions of the specification to circuits."""
