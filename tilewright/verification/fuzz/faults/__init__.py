"""Faults injected into random programs, and what the machine must then do."""
