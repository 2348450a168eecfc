"""The kinds of file that become a program."""
