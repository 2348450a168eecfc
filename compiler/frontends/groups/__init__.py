"""Finds the groups of operators that are lowered as one, in a model of any format."""
