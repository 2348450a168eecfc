"""Where a run is to stop, and why it did."""

from dataclasses import dataclass
from typing import Any, Literal

from tilewright.debugger.target import Place
from tilewright.debugger.watches import Hit


@dataclass
class Breakpoint:
    """Breakpoints and watches share their numbers."""

    number: int
    kind: Literal["breakpoint", "watch"]
    text: str
    hits: int = 0


@dataclass(frozen=True)
class Stop:
    """`place` runs next, or has faulted. A breakpoint and watches may stop one step together."""

    reason: Literal["step", "breakpoint", "watch", "fault", "finished"]
    place: Place | None
    breakpoints: tuple[int, ...] = ()
    hits: tuple[Hit, ...] = ()
    fault: str | None = None

    def to_json(self) -> dict[str, Any]:
        hits = [hit.to_json() for hit in self.hits]
        return vars(self) | {"place": self.place and self.place.to_json(), "hits": hits}
