"""The specification, and all that is read straight from it."""
