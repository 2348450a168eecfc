"""Constrained-random machine programs without races, made from the specification alone."""
