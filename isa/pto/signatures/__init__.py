"""The verifier's rules for each family of operations, in tables called `SIGNATURES`."""
