"""The serial link between a board and its host: the protocol, and the board's side of it."""
