"""Random PTO programs, held against the interpreter."""
