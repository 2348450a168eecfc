"""Gives either level of a compiled program as a PTO program that can be run and compiled again."""

from tilewright.compiler.export.levels import tensor_module, tile_module

__all__ = ["tensor_module", "tile_module"]
