"""Random programs, kernels, networks and faults, on the RTL against the golden model."""
