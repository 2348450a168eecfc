"""Finds the integer operators that QuantizeLinear and DequantizeLinear spell out in floats."""
