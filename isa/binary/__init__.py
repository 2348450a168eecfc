"""Instruction words, compiled programs and `.twx` files."""
