"""Mutation testing: what the checks would catch in the RTL and in the compiler's events."""
