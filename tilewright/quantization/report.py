"""What quantisation cost each layer."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any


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
class QuantizationReport:
    """`float_ops` names the nodes that the quantiser left in floating point."""

    output: Path
    samples: int
    layers: tuple[LayerError, ...]
    float_ops: tuple[str, ...]

    def to_json(self) -> dict[str, Any]:
        layers = [asdict(layer) for layer in self.layers]
        return {
            "output": str(self.output),
            "samples": self.samples,
            "layers": layers,
            "float_ops": [*self.float_ops],
        }
