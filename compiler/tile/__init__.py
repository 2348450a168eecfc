"""From the tensor level to the tile level."""
