"""What `run` and `verify` find, as objects and as JSON."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from tilewright.isa.dtypes import Array


@dataclass(frozen=True)
class LayerReport:
    name: str
    op: str
    cycles: int | None
    macs: int
    on_host: bool = False


@dataclass(frozen=True)
class FaultReport:
    name: str
    pc: int
    instruction: str
    doc: str

    def __str__(self) -> str:
        return f"machine fault {self.name} at pc {self.pc}: {self.instruction}\n  {self.doc}"


@dataclass(frozen=True)
class BoardReport:
    """`sent_bytes` and `retries` are the link's, since it was opened."""

    simulated: bool
    clock_mhz: float
    sent_bytes: int
    retries: int


@dataclass(frozen=True)
class Report:
    """One run of a program. `cycles` is None on a back end without timing; a fault leaves no `outputs`."""

    arch: str
    on: str
    machine_macs: int
    cycles: int | None
    layers: tuple[LayerReport, ...]
    counters: Mapping[str, int]
    outputs: Mapping[str, Array]
    fault: FaultReport | None = None
    board: BoardReport | None = None

    @property
    def macs(self) -> int:
        return sum(layer.macs for layer in self.layers)

    @property
    def host_ops(self) -> list[str]:
        return [f"{layer.op} ({layer.name})" for layer in self.layers if layer.on_host]

    @property
    def utilization(self) -> float | None:
        """Leaves out what the host computed, and is None for a run that did not finish."""
        if self.cycles is None or self.fault:
            return None
        macs = sum(layer.macs for layer in self.layers if not layer.on_host)
        return macs / (self.cycles * self.machine_macs) if self.cycles else 0.0

    def to_json(self) -> dict[str, Any]:
        return {
            "arch": self.arch,
            "on": self.on,
            "cycles": self.cycles,
            "macs": self.macs,
            "utilization": self.utilization,
            "host_ops": self.host_ops,
            "counters": dict(self.counters),
            "layers": [
                {"name": layer.name, "op": layer.op, "cycles": layer.cycles, "macs": layer.macs}
                for layer in self.layers
            ],
            "fault": asdict(self.fault) if self.fault else None,
            **({"board": asdict(self.board)} if self.board else {}),
        }


@dataclass(frozen=True)
class Mismatch:
    """The first difference between `reference` and `subject`, with as much as is known of its place.

    `element` is an index in `tensor`. `expected` is the reference's value and `actual` the subject's.
    """

    reference: str
    subject: str
    problem: str
    kernel: int | None = None
    layer: int | None = None
    layer_name: str | None = None
    pc: int | None = None
    instruction: str | None = None
    tensor: str | None = None
    element: tuple[int, ...] | None = None
    expected: int | float | None = None
    actual: int | float | None = None
    cycle: int | None = None

    def __str__(self) -> str:
        lines = [f"{self.subject} differs from {self.reference}: {self.problem}"]
        if self.layer is not None:
            lines.append(f"  layer        {self.layer}, {self.layer_name}")
        if self.pc is not None:
            lines.append(f"  instruction  pc {self.pc}: {self.instruction}")
        if self.element is not None:
            lines.append(f"  element      {list(self.element)} of {self.tensor}")
        if self.expected is not None:
            lines.append(f"  values       {self.reference} {self.expected}, {self.subject} {self.actual}")
        if self.cycle is not None:
            lines.append(f"  cycle        {self.cycle}")
        return "\n".join(lines)


@dataclass(frozen=True)
class Verification:
    """`report` is the RTL's run. `oracle` is None for a file that has none, such as assembly."""

    report: Report
    oracle: str | None
    tensors_compared: int
    instructions_compared: int
    mismatch: Mismatch | None = None
    reproducer: Path | None = None
    replay: str | None = None
    waveform: Path | None = None

    @property
    def match(self) -> bool:
        return self.mismatch is None

    def to_json(self) -> dict[str, Any]:
        return self.report.to_json() | {
            "match": self.match,
            "oracle": self.oracle,
            "tensors_compared": self.tensors_compared,
            "instructions_compared": self.instructions_compared,
            "mismatch": asdict(self.mismatch) if self.mismatch else None,
            "reproducer": str(self.reproducer) if self.reproducer else None,
            "replay": self.replay,
            "waveform": str(self.waveform) if self.waveform else None,
        }
