"""Which public operations are supported, found by trying them."""
