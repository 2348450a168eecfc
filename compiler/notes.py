"""The compile report."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Note:
    """What became of the operation `op` on a `line` of the source.

    | Kind | `text` starts with |
    | `lowering` | `direct`, `library`, `loops`, `expansion` or `host` |
    | `loop` | `hardware`, `branch` or `straight` |
    | `copy` | The bytes of a copy that the compiler added |
    | `barrier`, `hint` | What was done about it |
    | `sharding` | The layer, and how a stage of it was cut among the cores |
    | `cast`, `saturation`, `fusion` | What was changed in a model, whose `line` is 0 |
    """

    kind: Literal["lowering", "loop", "copy", "barrier", "hint", "cast", "saturation", "fusion", "sharding"]
    line: int
    op: str
    text: str

    def __str__(self) -> str:
        place = [f"line {self.line}"] if self.line else []
        return ": ".join([*place, *dict.fromkeys((self.op, self.kind)), self.text])
