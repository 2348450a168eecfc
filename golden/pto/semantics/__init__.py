"""What each family of operations computes, in tables called `SEMANTICS`."""
