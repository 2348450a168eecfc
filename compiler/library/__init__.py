"""Lowerings that every front end shares."""
