"""The changes to a machine that may lift each cause."""

from dataclasses import dataclass

from tilewright.golden.sequencer import Issued
from tilewright.golden.timing.rates import MEMORY_LATENCY, matrix_passes, pass_bytes
from tilewright.isa.machine import Architecture
from tilewright.isa.sizes import legal_values

_FASTER_MEMORY = "latency"
_LANES_AND_TAPS = "vector.lanes", "drain.lanes", "depthwise.taps"

#: What to double, the likeliest first. A larger scratchpad means larger tiles, so fewer copies and starts.
_KEYS = {
    "array": ("array.cols", "array.rows", "cores"),
    "depthwise": ("array.cols", "cores"),
    "weights": ("array.cols", "cores"),
    "drain": ("drain.lanes", "array.cols", "cores"),
    "vector": ("vector.lanes", "cores"),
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
    keys = dict.fromkeys([*_suited_to(arch, cause, issued), *_KEYS[cause]])
    return [change for key in keys if (change := _doubled(arch, key))]


def sizes_of(arch: Architecture) -> dict[str, str]:
    return dict(setting.split("=") for setting in arch.settings)


def _suited_to(arch: Architecture, cause: str, issued: Issued | None) -> list[str]:
    if issued is None or cause not in ("array", "depthwise"):
        return []
    f, action = issued.instruction.fields, issued.spec.action
    if cause == "depthwise":
        return ["depthwise.taps"] if f["kw"] > 1 else []
    # More rows need longer runs to fill them, and more pixels to hide their weights behind.
    deep = f["run"] > pass_bytes(arch, action == "float_conv")
    return ["array.rows"] if deep and matrix_passes(arch, action, f)[1] >= 2 * arch.rows else []


def _doubled(arch: Architecture, key: str) -> Change | None:
    if key == _FASTER_MEMORY:
        return Change(latency=MEMORY_LATENCY // 2)
    before = {name: int(value) for name, value in sizes_of(arch).items() if value.isdigit()}
    after = before | {key: min(2 * before[key], legal_values(key, before)[-1])}
    # What is at its greatest may only have been cut down to fit, and would grow unasked, so it is stated.
    for name in _LANES_AND_TAPS:
        if before[name] == legal_values(name, before)[-1]:
            after[name] = legal_values(name, after)[-1]
    settings = tuple(f"{name}={value}" for name, value in after.items() if value != before[name])
    return Change(settings) if settings else None
