"""Float models to int8."""
