"""From the tile level to machine code: addresses, instructions, order and events."""
