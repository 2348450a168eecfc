"""Synthesis and boards."""
