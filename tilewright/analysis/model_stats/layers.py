"""Reads each layer's tensors off the function that a front end gives."""

from collections import defaultdict

from tilewright.analysis.model_stats.report import LayerStats
from tilewright.compiler.tensor.dead_code import drop_dead_code
from tilewright.isa.binary.program import LayerOutput
from tilewright.isa.pto.ir import Function, Op, Type
from tilewright.isa.pto.operations import MATRIX


def layers_of(function: Function) -> tuple[LayerStats, ...]:
    # The compiler drops dead work too, so it never reaches the host.
    hosted = {op.layer for op in drop_dead_code(function).ops if op.name == "host"}
    by_layer: dict[int, list[Op]] = defaultdict(list)
    for op in function.ops:
        by_layer[op.layer].append(op)
    declared = {value.name: value.type for value in function.inputs}
    layers = []
    for index, layer in enumerate(function.layers):
        ops = by_layer[index]
        made = {value.name: value.type for op in ops for value in op.results}
        operands = (x for op in ops for role, x in op.operands.items() if role != "into")
        read = {x.name: x.type for x in operands if x.name not in made}
        constants = {name: read.pop(name) for name in list(read) if name in function.constants}
        weights = {w.name: w.type for w in (op.operands["w"] for op in ops if op.name in MATRIX)}
        outputs = {output.storage: _declared(output) for output in layer.outputs}
        if not ops:
            # It only gives a tensor another name or order of axes.
            read = outputs
        layers.append(
            LayerStats(
                layer.name,
                layer.op,
                layer.macs,
                inputs=tuple(declared.get(name, kind) for name, kind in read.items()),
                weights=tuple(kind for name, kind in weights.items() if _is_weight(function, name)),
                outputs=tuple((outputs or made).values()) if index in hosted else tuple(outputs.values()),
                constant_bytes=sum(kind.bytes for kind in constants.values()),
                on_host=index in hosted,
            )
        )
        declared |= outputs
    return tuple(layers)


def _is_weight(function: Function, name: str) -> bool:
    """The array sums rows by a product with a column of ones, which is none of the model's."""
    data = function.constants.get(name)
    return data is not None and not (data.shape[-1] == 1 and (data == 1).all())


def _declared(output: LayerOutput) -> Type:
    """With its axes in the model's own order."""
    shape = output.tensor.shape
    if output.axes:
        shape = tuple(shape[output.axes.index(axis)] for axis in range(len(shape)))
    return Type(shape, output.tensor.dtype)
