"""Cuts a program at its host operations."""

from dataclasses import replace
from itertools import groupby

from tilewright.isa.pto.ir import Function, Op, Value, dense_strides, walk
from tilewright.isa.pto.syntax import NOWHERE, Location


def materialise_constant_outputs(function: Function) -> Function:
    """Steps pass on only what they compute, so a constant that leaves the accelerator gets a copy."""
    ops: list[Op] = []
    copies: dict[str, Value] = {}

    def computed(value: Value, layer: int) -> Value:
        if value.name in function.constants and value.name not in copies:
            copies[value.name] = Value(f"{value.name}.copy", value.type)
            ops.append(copy_of(value, copies[value.name], layer))
        return copies.get(value.name, value)

    for op in function.ops:
        if op.name == "host":
            op = replace(op, operands={role: computed(v, op.layer) for role, v in op.operands.items()})
        ops.append(op)
    outputs = tuple(computed(value, max(len(function.layers) - 1, 0)) for value in function.outputs)
    layers = list(function.layers)
    if layers:
        # `verify` compares the copy, as no instruction writes a constant.
        homes = {name: copy.name for name, copy in copies.items()}
        seen = (replace(each, storage=homes.get(each.storage, each.storage)) for each in layers[-1].outputs)
        layers[-1] = replace(layers[-1], outputs=tuple(seen))
    return replace(function, ops=tuple(ops), outputs=outputs, layers=tuple(layers))


def copy_of(source: Value, result: Value, layer: int, at: Location = NOWHERE) -> Op:
    return Op(
        "view", (result,), {"x": source}, {"offset": 0, "strides": dense_strides(result.shape)}, layer, at=at
    )


def partition(function: Function) -> list[Function | Op]:
    """Host operations, and between them the kernels, whose inputs and outputs are what they exchange."""
    runs = [tuple(ops) for _, ops in groupby(function.ops, key=lambda op: op.name == "host")]
    last_use = {
        value.name: index
        for index, ops in enumerate(runs)
        for op in walk(ops)
        for value in op.operands.values()
    }
    last_use |= {value.name: len(runs) for value in function.outputs}
    steps: list[Function | Op] = []
    for index, ops in enumerate(runs):
        if ops[0].name == "host":
            steps += ops
            continue
        made = {value.name: value for op in walk(ops) for value in op.results}
        read = {
            value.name: value for op in walk(ops) for value in op.operands.values() if value.name not in made
        }
        inputs = tuple(value for name, value in read.items() if name not in function.constants)
        outputs = tuple(value for name, value in made.items() if last_use.get(name, index) > index)
        constants = {name: function.constants[name] for name in read if name in function.constants}
        steps.append(replace(function, inputs=inputs, outputs=outputs, ops=ops, constants=constants))
    return steps
