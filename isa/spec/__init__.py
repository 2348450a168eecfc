"""The specification: its YAML, loader, overlays and lane expressions, and what is generated from it."""
