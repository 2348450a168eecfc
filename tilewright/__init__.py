"""Tilewright: a hardware/software co-design kit for tile accelerators."""
