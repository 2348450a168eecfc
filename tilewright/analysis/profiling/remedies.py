"""The changes to a machine that may lift each cause."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from tilewright.compiler.plan.cost import load_word_cycles
from tilewright.golden.machine.sequencer import Issued
from tilewright.golden.timing.rates import (
    drain_steps,
    element_bytes,
    matrix_passes,
    pass_bytes,
    vector_steps,
)
from tilewright.isa.machine import Architecture
from tilewright.isa.memory import DEFAULT_LATENCY
from tilewright.isa.spec.sizes import legal_values, sizes_of

_LATENCY, _RATE, _IN_FLIGHT = "latency", "rate", "bus.reads_in_flight"
_LANES_AND_TAPS = "vector.lanes", "drain.lanes", "depthwise.taps"

#: What to double, after what suits the instruction. A larger scratchpad means fewer, larger tiles.
_KEYS = {
    "array": ("array.cols", "array.rows", "cores"),
    "depthwise": ("array.cols", "cores"),
    "weights": ("array.cols", "cores"),
    "drain": ("array.cols", "cores"),
    "vector": ("cores",),
    "load": (_IN_FLIGHT, _RATE, "bus.bits", "sram.kib"),
    "store": (_RATE, "bus.bits", "sram.kib"),
    "banks": ("sram.ports", "sram.banks", "sram.kib"),
    "latency": (_IN_FLIGHT, _LATENCY, "sram.kib"),
    "pipeline": ("sram.kib",),
    "issue": (_LATENCY, _RATE, "sram.kib"),
}


@dataclass(frozen=True)
class Change:
    """Values for `--set`, and the latency that the memory then has."""

    settings: tuple[str, ...] = ()
    latency: int = DEFAULT_LATENCY

    def __str__(self) -> str:
        return " ".join(f"--set {setting}" for setting in self.settings)


def remedies(arch: Architecture, cause: str, issued: Issued | None) -> list[Change]:
    """`issued` is the instruction that spends most on the cause. A size at its greatest is left out."""
    suited = _suited_to(arch, cause, issued) if issued else []
    changes = (_doubled(arch, keys) for keys in (suited, *([key] for key in _KEYS[cause])))
    return list(dict.fromkeys(filter(None, changes)))


def _suited_to(arch: Architecture, cause: str, issued: Issued) -> list[str]:
    """The sizes that hold this instruction back, and must grow together."""
    f, action = issued.instruction.fields, issued.spec.action
    if cause == "depthwise":
        return ["depthwise.taps"] if f["kw"] > 1 else ["window.lines"] if f["kh"] > f.get("stack", 1) else []
    if cause == "array":
        # More rows need longer runs to fill them, and more pixels to hide their weights behind.
        deep = f["run"] > pass_bytes(arch, action == "float_conv")
        return ["array.rows"] if deep and matrix_passes(arch, action, f)[0][1] >= 2 * arch.rows else []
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
    if _LATENCY in keys or _RATE in keys:
        return _faster_memory(arch, keys[0])
    if _IN_FLIGHT in keys and not _lacks_reads(arch):
        return None
    before = sizes_of(arch, 0)
    after = dict(before)
    for key in keys:
        after[key] = min(2 * before[key], legal_values(key, after)[-1])
    # What is at its greatest may only have been cut down to fit, and would grow unasked, so it is stated.
    for name in _LANES_AND_TAPS:
        if before[name] == legal_values(name, before)[-1]:
            after[name] = legal_values(name, after)[-1]
    settings = tuple(f"{name}={value}" for name, value in after.items() if value != before[name])
    return Change(settings, arch.memory.latency) if settings else None


def _lacks_reads(arch: Architecture) -> bool:
    """Whether the words in flight, and not a memory's rate, limit a long load."""
    memories = (False, arch.memory), (True, arch.constant_memory)
    return any(
        load_word_cycles(arch, constants=own) > memory.word_cycles(arch.bus_bytes) for own, memory in memories
    )


def _faster_memory(arch: Architecture, what: str) -> Change | None:
    """Half the latency, or twice the rate, of each memory where that could help."""
    settings, latency = [], arch.memory.latency
    for name, memory in (("memory", arch.memory), ("flash", arch.flash)):
        if memory and what == _LATENCY and memory.latency > 1:
            settings.append(f"{name}.latency={memory.latency // 2}")
        elif memory and what == _RATE and memory.bytes_per_cycle and memory.bytes_per_cycle < arch.bus_bytes:
            settings.append(f"{name}.bytes_per_cycle={2 * memory.bytes_per_cycle}")
    return (
        Change(tuple(settings), max(latency // 2, 1) if what == _LATENCY else latency) if settings else None
    )
