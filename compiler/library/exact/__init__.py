"""Float results that must be exact or rounded once, where no single instruction does that."""
