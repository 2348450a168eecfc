"""Float kernels from primitives, for every front end. `docs/pto-tensors.md` states their order of work."""
