"""How each family of operations becomes primitives, in tables called `RULES`."""
