"""What `stats` finds, as objects, JSON and CSV."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from tilewright.isa.pto.ir import Type
from tilewright.rendering.csv_text import Cell, csv_bytes

VERSION = 1

#: `split` is a fused layer that a machine imports as other layers.
Place = Literal["accelerator", "host", "split", "refused"]


@dataclass(frozen=True)
class LayerStats:
    """`inputs` leaves out constants. `weights` are those of the layer's matrix products."""

    name: str
    op: str
    macs: int
    inputs: tuple[Type, ...]
    weights: tuple[Type, ...]
    outputs: tuple[Type, ...]
    constant_bytes: int
    on_host: bool

    @property
    def input_bytes(self) -> int:
        return sum(tensor.bytes for tensor in self.inputs)

    @property
    def output_bytes(self) -> int:
        return sum(tensor.bytes for tensor in self.outputs)


@dataclass(frozen=True)
class Totals:
    count: int
    macs: int
    constant_bytes: int
    input_bytes: int
    output_bytes: int

    @classmethod
    def of(cls, layers: Sequence[LayerStats]) -> "Totals":
        return cls(len(layers), *(sum(getattr(layer, key) for layer in layers) for key in _AMOUNTS))


@dataclass(frozen=True)
class Verdict:
    """A model's layers on one machine, or the `reason` why it cannot take the model."""

    layers: tuple[LayerStats, ...] = ()
    reason: str | None = None

    @property
    def ok(self) -> bool:
        return self.reason is None

    @property
    def host_layers(self) -> list[LayerStats]:
        return [layer for layer in self.layers if layer.on_host]

    @property
    def host_ops(self) -> list[str]:
        """As `run` lists them."""
        return [f"{layer.op} ({layer.name})" for layer in self.host_layers]

    @property
    def macs(self) -> int | None:
        return Totals.of(self.layers).macs if self.ok else None

    def places(self, layers: Sequence[LayerStats]) -> list[Place]:
        """Where this machine runs each of `layers`, which may be another machine's."""
        if not self.ok:
            return ["refused"] * len(layers)
        own: dict[tuple[str, str], list[Place]] = defaultdict(list)
        for layer in reversed(self.layers):
            own[layer.name, layer.op].append("host" if layer.on_host else "accelerator")
        return [(own[layer.name, layer.op] or ["split"]).pop() for layer in layers]


@dataclass(frozen=True)
class ModelStats:
    """`layers` are those of the machine `counted_on`, or of the `file` if no machine can lower it."""

    path: Path
    counted_on: str
    layers: tuple[LayerStats, ...]
    generations: Mapping[str, Verdict]

    @property
    def totals(self) -> Totals:
        return Totals.of(self.layers)

    @property
    def macs(self) -> int:
        return self.totals.macs

    @property
    def operators(self) -> dict[str, Totals]:
        return _by_operator(self.layers)

    @property
    def largest_tensor_bytes(self) -> int:
        return max((x.bytes for layer in self.layers for x in (*layer.inputs, *layer.outputs)), default=0)

    def to_json(self) -> dict[str, Any]:
        return {
            "path": str(self.path),
            "counted_on": self.counted_on,
            **_sums_json(self.layers),
            "largest_tensor_bytes": self.largest_tensor_bytes,
            "layers": [_layer_json(layer) for layer in self.layers],
            "generations": {
                name: {"ok": found.ok, "macs": found.macs, "host_ops": found.host_ops, "reason": found.reason}
                for name, found in self.generations.items()
            },
        }


@dataclass(frozen=True)
class StatsReport:
    """`errors` has the message for each file that could not be read, and so is in no sum."""

    models: tuple[ModelStats, ...]
    machines: tuple[str, ...]
    errors: Mapping[Path, str] = field(default_factory=dict)

    @property
    def layers(self) -> list[LayerStats]:
        return [layer for model in self.models for layer in model.layers]

    @property
    def totals(self) -> Totals:
        return Totals.of(self.layers)

    @property
    def operators(self) -> dict[str, Totals]:
        """Those with the most MACs come first."""
        return _by_operator(self.layers)

    def to_json(self) -> dict[str, Any]:
        return {
            "version": VERSION,
            "machines": list(self.machines),
            **_sums_json(self.layers),
            "models": [model.to_json() for model in self.models],
            "errors": {str(path): message for path, message in self.errors.items()},
        }

    def to_csv(self) -> bytes:
        """A row for each layer of each model."""
        rows: list[list[Cell]] = []
        for model in self.models:
            places = [model.generations[name].places(model.layers) for name in self.machines]
            for index, (layer, *where) in enumerate(zip(model.layers, *places, strict=True)):
                tensors = (tensors_text(getattr(layer, key)) for key in _TENSORS)
                amounts = (getattr(layer, key) for key in _AMOUNTS)
                rows.append([str(model.path), index, layer.name, layer.op, *tensors, *amounts, *where])
        on = (f"on_{name}" for name in self.machines)
        return csv_bytes(["model", "layer", "name", "op", *_TENSORS, *_AMOUNTS, *on], rows)


_TENSORS = ("inputs", "weights", "outputs")
_AMOUNTS = ("macs", "constant_bytes", "input_bytes", "output_bytes")


def tensors_text(tensors: Iterable[Type]) -> str:
    return " ".join(f"{tensor.dtype}[{'x'.join(map(str, tensor.shape))}]" for tensor in tensors)


def _by_operator(layers: Iterable[LayerStats]) -> dict[str, Totals]:
    groups = defaultdict(list)
    for layer in layers:
        groups[layer.op].append(layer)
    totals = {op: Totals.of(group) for op, group in groups.items()}
    return dict(sorted(totals.items(), key=lambda item: (-item[1].macs, -item[1].count, item[0])))


def _sums_json(layers: Sequence[LayerStats]) -> dict[str, Any]:
    operators = {op: asdict(totals) for op, totals in _by_operator(layers).items()}
    return {**asdict(Totals.of(layers)), "operators": operators}


def _layer_json(layer: LayerStats) -> dict[str, Any]:
    return {
        "name": layer.name,
        "op": layer.op,
        **{
            key: [{"shape": list(x.shape), "dtype": x.dtype} for x in getattr(layer, key)] for key in _TENSORS
        },
        **{key: getattr(layer, key) for key in _AMOUNTS},
    }
