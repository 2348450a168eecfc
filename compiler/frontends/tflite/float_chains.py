"""Finds the float operators of a quantised model that lead from one 8-bit tensor to a `QUANTIZE`."""

from typing import NamedTuple

import numpy as np

from tilewright.compiler.frontends.tflite.checks import QUANTIZED
from tilewright.compiler.frontends.tflite.float_weights import real_values
from tilewright.compiler.frontends.tflite.model import ABSENT, Model, Operator
from tilewright.compiler.frontends.tflite.node import ACTIVATION_RANGES
from tilewright.compiler.frontends.tflite.real_functions import BINARY, REAL_FUNCTIONS
from tilewright.compiler.library.quantized.scaling import limits
from tilewright.compiler.library.quantized.tables import round_away
from tilewright.isa.dtypes import DTYPES, Array

TABLE = "Table"


class _Chain(NamedTuple):
    """The f32 value of a tensor for each byte of the tensor `root`, and the operators on the way."""

    root: int
    entries: Array
    positions: frozenset[int]


def tabulated_operators(model: Model) -> dict[int, Operator | None]:
    """By position. A table stands in the place of the `QUANTIZE`, and None in those of what it spares."""
    chains: dict[int, _Chain] = {}
    replaced: dict[int, Operator | None] = {}
    within: set[int] = set()
    for position, operator in enumerate(model.operators):
        if len(operator.outputs) != 1 or not operator.inputs or ABSENT in operator.inputs:
            continue
        result, source = model.tensors[operator.outputs[0]], chains.get(operator.inputs[0])
        if operator.name == "QUANTIZE" and source and result.dtype in QUANTIZED and len(result.scales) == 1:
            steps = np.nan_to_num(round_away(source.entries / np.float32(result.scales[0])))
            entries = np.clip(steps + result.zeros[0], *limits(result.dtype)).astype(DTYPES[result.dtype])
            parts = ", ".join(model.operators[at].name for at in (*sorted(source.positions), position))
            replaced[position] = Operator(
                TABLE, (source.root,), operator.outputs, {"entries": entries, "parts": parts}
            )
            within |= source.positions
        elif result.dtype == "f32" and (
            chain := _started(model, operator) or _extended(model, operator, chains)
        ):
            if result.shape == model.tensors[chain.root].shape:
                chains[operator.outputs[0]] = chain._replace(positions=chain.positions | {position})
    return replaced | dict.fromkeys(_spared(model, replaced, within))


def _started(model: Model, operator: Operator) -> _Chain | None:
    x = model.tensors[operator.inputs[0]]
    if x.dtype not in ("i8", "u8") or x.data is not None:
        return None
    every = np.arange(256).astype(DTYPES[x.dtype])
    if operator.name == "DEQUANTIZE" and len(x.scales) == 1:
        return _Chain(operator.inputs[0], real_values(x, every), frozenset())
    return (
        _Chain(operator.inputs[0], every.astype(np.float32), frozenset()) if operator.name == "CAST" else None
    )


def _extended(model: Model, operator: Operator, chains: dict[int, _Chain]) -> _Chain | None:
    before = [chains[index] for index in operator.inputs if index in chains]
    bounds = ACTIVATION_RANGES.get(operator.options.get("fused_activation_function", 0))
    is_known = operator.name in REAL_FUNCTIONS and len(operator.inputs) == 1 + (operator.name in BINARY)
    if not is_known or bounds is None or len({chain.root for chain in before}) != 1:
        return None
    operands = []
    for index in operator.inputs:
        tensor = model.tensors[index]
        if index in chains:
            operands.append(chains[index].entries)
        elif tensor.data is not None and (tensor.dtype, tensor.data.size, tensor.encoding) == ("f32", 1, ""):
            operands.append(tensor.data.reshape(1))
        else:
            return None
    entries = np.clip(REAL_FUNCTIONS[operator.name](operator.options, *operands), *bounds)
    return _Chain(before[0].root, entries, frozenset().union(*(chain.positions for chain in before)))


def _spared(model: Model, replaced: dict[int, Operator | None], within: set[int]) -> list[int]:
    """Those of the operators `within` tables whose results nothing else needs."""
    needed, spared = set(model.outputs), []
    for position, operator in reversed(list(enumerate(model.operators))):
        if position in within and operator.outputs[0] not in needed:
            spared.append(position)
        else:
            needed.update((replaced.get(position) or operator).inputs)
    return spared
