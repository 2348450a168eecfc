"""What coverage counts."""

from typing import Literal, NamedTuple, get_args

Kind = Literal["bin", "line", "toggle"]
KINDS: tuple[Kind, ...] = get_args(Kind)


class Point(NamedTuple):
    """A functional bin of a group, or a point of a Verilog module at `line`."""

    kind: Kind
    group: str
    name: str
    hit: bool
    line: int = 0


def signal_bit(toggle: str) -> tuple[str, int]:
    """Of a toggle's name, such as `level[3]:0->1`."""
    name = toggle.rpartition(":")[0]
    if not name.endswith("]"):
        return name, 0
    signal, _, bit = name[:-1].rpartition("[")
    return signal, int(bit)
