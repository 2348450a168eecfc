"""From models to machine code, by way of PTO."""
