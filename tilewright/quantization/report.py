"""What quantisation cost each layer and each output."""

import math
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

_MOST_DB = 200.0


def decibels(signal: float, noise: float) -> float:
    if not noise or not signal:
        return -_MOST_DB if noise else _MOST_DB
    return min(max(10 * math.log10(signal / noise), -_MOST_DB), _MOST_DB)


@dataclass(frozen=True)
class LayerError:
    """A layer's int8 output against the float model's, over all samples, with earlier layers' errors.

    `sqnr_db` is the ratio of signal to quantisation noise, and is limited to 200 dB either way.
    """

    name: str
    op: str
    scale: float
    zero_point: int
    max_error: float
    sqnr_db: float


@dataclass(frozen=True)
class OutputError:
    """Relative RMS errors against the float model: of the whole, and of its worst index along axis 1."""

    name: str
    error: float
    worst_channel: float
    lost_channels: tuple[int, ...]


@dataclass(frozen=True)
class Loss:
    """An output that is ruined, or misses the stated error. `layer` does the most harm to the outputs."""

    output: str
    channels: tuple[int, ...]
    error: float
    layer: str | None
    advice: str

    def __str__(self) -> str:
        listed = ", ".join(map(str, self.channels[:8])) + "..." * (len(self.channels) > 8)
        where = f" at index {listed} of axis 1" * bool(self.channels)
        cause = f"; the most harm comes from layer '{self.layer}'" * bool(self.layer)
        problem = f"output '{self.output}' is lost{where}: its error is {self.error:.1%}{cause}"
        return f"{problem}\n  hint: {self.advice}"


@dataclass(frozen=True)
class QuantizationReport:
    """`float_ops` names the nodes that were left in floating point, and `wide` the tensors of 16 bits."""

    output: Path
    samples: int
    layers: tuple[LayerError, ...]
    float_ops: tuple[str, ...]
    outputs: tuple[OutputError, ...] = ()
    lost: tuple[Loss, ...] = ()
    wide: tuple[str, ...] = ()

    def to_json(self) -> dict[str, Any]:
        layers = [asdict(layer) for layer in self.layers]
        return {
            "output": str(self.output),
            "samples": self.samples,
            "layers": layers,
            "float_ops": [*self.float_ops],
            "outputs": list(map(asdict, self.outputs)),
            "lost": list(map(asdict, self.lost)),
            "wide": [*self.wide],
        }
