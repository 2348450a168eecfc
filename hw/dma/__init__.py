"""Copies between external memory and the scratchpad."""
