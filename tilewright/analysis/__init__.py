"""The tools that say why a program is slow, and on which machine it would be faster."""
