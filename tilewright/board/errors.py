"""How the link fails."""


class LinkError(Exception):
    """The board stopped answering, or its answers cannot be right. The command line exits 1."""
