"""The ways in which a front end turns an operator down."""


class Malformed(Exception):
    """The model contradicts itself or the format."""


class NotExact(Exception):
    """The primitives cannot reproduce an operator bit for bit. The message says why."""


class Unrunnable(Exception):
    """Neither the accelerator nor the host can run it. The message says why."""


def require(condition: object, problem: str) -> None:
    """For what every valid model satisfies."""
    if not condition:
        raise Malformed(problem)


def supported(condition: object, reason: str) -> None:
    """For what the accelerator needs; without it the operator is taken apart, or goes to the host."""
    if not condition:
        raise NotExact(reason)


def resolve_axis(axis: int, rank: int) -> int:
    require(-rank <= axis < rank, f"it names axis {axis} of {rank}")
    return axis % rank
