"""IEEE arithmetic. Subnormals are kept, and every NaN that comes out is the canonical one."""
