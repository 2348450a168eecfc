"""Hands an operator to the host as a model of its own, or says why not even that can run it."""

from dataclasses import replace

from tilewright.compiler.refusals import Unrunnable, require
from tilewright.compiler.tflite import schema
from tilewright.compiler.tflite.model import ABSENT, Model, Tensor
from tilewright.compiler.tflite.node import Node
from tilewright.compiler.tflite.writer import write_model
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.pto.ir import Type, Value

_REFUSED = {
    "control flow is not supported": """IF WHILE CALL CALL_ONCE DELEGATE REDUCE_WINDOW STABLEHLO_WHILE
        STABLEHLO_COMPOSITE STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_REDUCE_WINDOW STABLEHLO_SCATTER
        STABLEHLO_SORT""",
    "variables are not supported": """VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE HASHTABLE HASHTABLE_FIND
        HASHTABLE_IMPORT HASHTABLE_SIZE""",
    "its result has a dynamic shape": "WHERE UNIQUE SEGMENT_SUM EMBEDDING_LOOKUP_SPARSE",
    "random results cannot be verified": "RANDOM_UNIFORM RANDOM_STANDARD_NORMAL MULTINOMIAL",
}
_REASONS = {name: reason for reason, names in _REFUSED.items() for name in names.split()}

# For operators that have no lowering to notice it: the inputs whose values decide the result's shape.
_SHAPE_INPUTS = {
    "BATCH_TO_SPACE_ND": (1, 2),
    "BROADCAST_TO": (1,),
    "FILL": (0,),
    "MIRROR_PAD": (1,),
    "ONE_HOT": (1,),
    "RANGE": (0, 1, 2),
    "SCATTER_ND": (2,),
    "SPACE_TO_BATCH_ND": (1, 2),
    "SPARSE_TO_DENSE": (1,),
    "TILE": (1,),
    "TOPK_V2": (1,),
}


def check_runnable(node: Node) -> None:
    """Raises `Unrunnable` for what no lowering and no host step could handle."""
    operator = node.operator
    if operator.name == "CUSTOM":
        raise Unrunnable(f"the custom operator '{operator.custom_code}' is not supported")
    if operator.name not in schema.BUILTIN_CODES or "unknown_table" in operator.options:
        raise Unrunnable("it is newer than the schema of the installed `tflite` package")
    if operator.name in _REASONS:
        raise Unrunnable(_REASONS[operator.name])
    for tensor in filter(None, (*node.inputs, *node.outputs)):
        if tensor.variable:
            raise Unrunnable(f"tensor '{tensor.name}' is a variable, and variables are not supported")
        if tensor.encoding:
            raise Unrunnable(f"tensor '{tensor.name}' is {tensor.encoding}, which is not supported")
        if tensor.dtype not in DTYPES and (tensor.data is None or tensor.dtype not in schema.TYPE_CODES):
            raise Unrunnable(f"tensor '{tensor.name}' has the unsupported type {tensor.dtype}")
    require(node.outputs, "it has no outputs")
    for index in _SHAPE_INPUTS.get(operator.name, ()):
        if node.input(index).data is None:
            raise Unrunnable(f"input {index} must be constant, or its result has a dynamic shape")


def lower_to_host(node: Node) -> tuple[Value, ...]:
    """A `host` operation whose payload holds the operator with its constants."""
    shapes = node.shapes or [_static_shape(tensor) for tensor in node.outputs]
    tensors: list[Tensor] = []
    positions, fed = [], {}
    for tensor, value in zip(node.inputs, node.values, strict=True):
        positions.append(ABSENT if tensor is None else len(tensors))
        if tensor is not None:
            if tensor.data is None and value is not None:
                fed[len(tensors)] = value
            tensors.append(replace(tensor, dynamic_axes=()))
    results = [
        replace(t, shape=shape, dynamic_axes=()) for t, shape in zip(node.outputs, shapes, strict=True)
    ]
    outputs = tuple(range(len(tensors), len(tensors) + len(results)))
    operator = replace(node.operator, inputs=tuple(positions), outputs=outputs)
    payload = write_model(Model((*tensors, *results), (operator,), tuple(fed), outputs))
    types = [Type(tensor.shape, tensor.dtype) for tensor in results]
    return node.builder.host("tflite", list(fed.values()), types, payload=payload)


def _static_shape(tensor: Tensor) -> tuple[int, ...]:
    """An open batch size is the stored one throughout a model; any other open size is unknown."""
    if any(tensor.dynamic_axes):
        raise Unrunnable(f"its result '{tensor.name}' has a dynamic shape")
    return tensor.shape
