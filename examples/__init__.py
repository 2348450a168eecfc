"""Programs to copy and change. `tilewright examples DIR` copies them out of an installation."""
