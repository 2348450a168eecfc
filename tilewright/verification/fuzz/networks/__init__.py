"""Random networks, held against an oracle at every layer."""
