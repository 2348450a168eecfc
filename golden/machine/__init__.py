"""The golden model of the machine."""
