"""What nextpnr says of a routed ECP5 design."""

import json
from dataclasses import dataclass
from typing import Any

from tilewright.fpga.errors import FlowError


@dataclass(frozen=True)
class Usage:
    used: int
    available: int

    @property
    def share(self) -> float:
        return self.used / self.available

    def __str__(self) -> str:
        return f"{self.used:,} of {self.available:,} ({self.share:.1%})"


@dataclass(frozen=True)
class CriticalPath:
    """The slowest path between registers, by the nets that it passes."""

    nets: tuple[str, ...]
    logic_ns: float
    routing_ns: float

    def __str__(self) -> str:
        delays = f"{self.logic_ns:.1f} ns of logic, {self.routing_ns:.1f} ns of routing"
        return f"{self.nets[0]} to {self.nets[-1]} ({delays})"


@dataclass(frozen=True)
class Report:
    """`fmax_mhz` is that of the slowest clock. `luts` includes those used as carry logic and as RAM."""

    fmax_mhz: float
    luts: Usage
    flip_flops: Usage
    dsps: Usage
    brams: Usage
    critical_path: CriticalPath

    def __str__(self) -> str:
        return (
            f"Fmax: {self.fmax_mhz:.1f} MHz\nLUTs: {self.luts}\nFlip-flops: {self.flip_flops}\n"
            f"DSPs: {self.dsps}\nBlock RAMs: {self.brams}\nCritical path: {self.critical_path}"
        )


def parse_report(text: str) -> Report:
    """Reads the file that `nextpnr-ecp5 --report` writes."""
    try:
        report = json.loads(text)
        clock, timing = min(report["fmax"].items(), key=lambda item: item[1]["achieved"])

        def usage(cell: str) -> Usage:
            return Usage(report["utilization"][cell]["used"], report["utilization"][cell]["available"])

        return Report(
            fmax_mhz=timing["achieved"],
            luts=usage("TRELLIS_COMB"),
            flip_flops=usage("TRELLIS_FF"),
            dsps=usage("MULT18X18D"),
            brams=usage("DP16KD"),
            critical_path=_critical_path(report["critical_paths"], clock),
        )
    except (ValueError, KeyError, TypeError) as error:
        raise FlowError(f"cannot read nextpnr's report ({error!r})") from None


def _critical_path(paths: list[dict[str, Any]], clock: str) -> CriticalPath:
    within = [path["path"] for path in paths if path["from"].endswith(clock) and path["to"].endswith(clock)]
    steps = max(within, key=lambda path: sum(step["delay"] for step in path))
    wires = [step for step in steps if step["type"] == "routing"]
    routing = sum(step["delay"] for step in wires)
    return CriticalPath(
        tuple(step["net"] for step in wires), sum(step["delay"] for step in steps) - routing, routing
    )
