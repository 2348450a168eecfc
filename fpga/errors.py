"""How the FPGA flow fails."""


class FlowError(Exception):
    """A synthesis or place-and-route tool failed, ran out of time or left no usable report."""
