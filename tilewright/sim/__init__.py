"""Builds and runs RTL under cocotb."""
