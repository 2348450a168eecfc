"""Choosing, drawing and comparing machines."""
