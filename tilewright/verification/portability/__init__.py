"""One program on many machines."""
