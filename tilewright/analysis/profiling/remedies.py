"""The changes to a machine that may lift each cause."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tilewright.golden.machine.sequencer import Issued
from tilewright.golden.timing.rates import (
    MEMORY_LATENCY,
    drain_steps,
    element_bytes,
    matrix_passes,
    pass_bytes,
    vector_steps,
)
from tilewright.isa.machine import Architecture
from tilewright.isa.spec.sizes import legal_values

_FASTER_MEMORY = "latency"
_LANES_AND_TAPS = "vector.lanes", "drain.lanes", "depthwise.taps"

#: What to double, after what suits the instruction. A larger scratchpad means fewer, larger tiles.
_KEYS = {
    "array": ("array.cols", "array.rows", "cores"),
    "depthwise": ("array.cols", "cores"),
    "weights": ("array.cols", "cores"),
    "drain": ("array.cols", "cores"),
    "vector": ("cores",),
    "load": ("bus.bits", "sram.kib"),
    "store": ("bus.bits", "sram.kib"),
    "banks": ("sram.banks", "sram.kib"),
    "latency": (_FASTER_MEMORY, "sram.kib"),
    "pipeline": ("sram.kib",),
    "issue": (_FASTER_MEMORY, "sram.kib"),
}


@dataclass(frozen=True)
class Change:
    """Values for `--set`, or the cycles after which external memory answers."""

    settings: tuple[str, ...] = ()
    latency: int = MEMORY_LATENCY

    def __str__(self) -> str:
        return " ".join(f"--set {setting}" for setting in self.settings) or f"memory latency {self.latency}"


def remedies(arch: Architecture, cause: str, issued: Issued | None) -> list[Change]:
    """`issued` is the instruction that spends most on the cause. A size at its greatest is left out."""
    suited = _suited_to(arch, cause, issued) if issued else []
    changes = (_doubled(arch, keys) for keys in (suited, *([key] for key in _KEYS[cause])))
    return list(dict.fromkeys(filter(None, changes)))


def sizes_of(arch: Architecture) -> dict[str, str]:
    return dict(setting.split("=") for setting in arch.settings)


def _suited_to(arch: Architecture, cause: str, issued: Issued) -> list[str]:
    """The sizes that hold this instruction back, and must grow together."""
    f, action = issued.instruction.fields, issued.spec.action
    if cause == "depthwise":
        return ["depthwise.taps"] if f["kw"] > 1 else []
    if cause == "array":
        # More rows need longer runs to fill them, and more pixels to hide their weights behind.
        deep = f["run"] > pass_bytes(arch, action == "float_conv")
        return ["array.rows"] if deep and matrix_passes(arch, action, f)[1] >= 2 * arch.rows else []
    if cause == "vector":
        more_lanes = replace(arch, vector_lanes=2 * arch.vector_lanes)
        return _lanes_or_line(arch, more_lanes, "vector.lanes", lambda a: vector_steps(a, issued.spec, f))
    if cause == "drain":
        more_lanes, width = replace(arch, drain_lanes=2 * arch.drain_lanes), element_bytes(f["d_type"])
        return _lanes_or_line(arch, more_lanes, "drain.lanes", lambda a: drain_steps(a, f["n"], width))
    return []


def _lanes_or_line(
    arch: Architecture, more_lanes: Architecture, lanes: str, steps: Callable[[Architecture], int]
) -> list[str]:
    """A step takes no more elements than there are lanes, or than a scratchpad line holds."""
    widths = {"bus.bits": arch.bus_bytes, "array.cols": arch.cols, "array.rows": arch.rows}
    line, wider = max(widths, key=lambda key: widths[key]), 2 * arch.line_bytes
    options = (
        ([lanes], more_lanes),
        ([line], replace(arch, bus_bytes=wider)),
        ([line, lanes], replace(more_lanes, bus_bytes=wider)),
    )
    return next((keys for keys, changed in options if steps(changed) < steps(arch)), [])


def _doubled(arch: Architecture, keys: Sequence[str]) -> Change | None:
    if _FASTER_MEMORY in keys:
        return Change(latency=MEMORY_LATENCY // 2)
    before = {name: int(value) for name, value in sizes_of(arch).items() if value.isdigit()}
    after = dict(before)
    for key in keys:
        after[key] = min(2 * before[key], legal_values(key, after)[-1])
    # What is at its greatest may only have been cut down to fit, and would grow unasked, so it is stated.
    for name in _LANES_AND_TAPS:
        if before[name] == legal_values(name, before)[-1]:
            after[name] = legal_values(name, after)[-1]
    settings = tuple(f"{name}={value}" for name, value in after.items() if value != before[name])
    return Change(settings) if settings else None
