"""Reads an `.onnx` file, and turns its nodes into operators."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import onnx
import onnx.inliner
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]

from tilewright.compiler.frontends.groups.graph import Operator, Tensor
from tilewright.compiler.frontends.onnx.folding_budget import Allowance
from tilewright.compiler.frontends.onnx.initializers import read_sparse, read_tensor
from tilewright.compiler.frontends.onnx.opsets import OLDEST_OPSET, is_outdated
from tilewright.compiler.frontends.onnx.types import tensor_of
from tilewright.compiler.refusals import Malformed, Unrunnable
from tilewright.isa.textfile import check_file_size

_STANDARD = ("", "ai.onnx")
# ONNX Runtime takes only 1 for true.
_FLAGS = ("keepdims", "ceil_mode")
_MOST_NODES = 200_000
_NODE_BYTES = 1024


def read_model(path: Path) -> onnx.ModelProto:
    """With its local functions inlined, and its external data not yet read."""
    check_file_size(path)
    try:
        model = onnx.ModelProto.FromString(path.read_bytes())
    except OSError as error:
        raise Unrunnable(f"cannot be read: {error.strerror}") from error
    except DecodeError as error:
        raise Malformed("it is cut off, damaged or a file of another kind") from error
    if not model.graph.output:
        raise Malformed("it has no outputs")
    if not all(isinstance(name, str) for name in _names(model.graph)):
        raise Malformed("a name in it is not UTF-8")
    return _inlined(model) if model.functions else model


def opset_of(model: onnx.ModelProto) -> int:
    newest = onnx.defs.onnx_opset_version()
    versions = [entry.version for entry in model.opset_import if entry.domain in _STANDARD]
    # An older opset is as good as any if none of the model's operators has changed since.
    if versions and (
        versions[0] > newest or (versions[0] < OLDEST_OPSET and _has_changed(model, versions[0]))
    ):
        raise Unrunnable(
            f"it has opset {versions[0]}, and opsets {OLDEST_OPSET} to {newest} are supported\n"
            "  hint: export it again, or use onnx.version_converter"
        )
    if not versions and any(node.domain in _STANDARD for node in model.graph.node):
        raise Malformed("it names no opset")
    return versions[0] if versions else newest


def _has_changed(model: onnx.ModelProto, opset: int) -> bool:
    return any(is_outdated(node.op_type, opset) for node in model.graph.node if node.domain in _STANDARD)


def fed_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    """An input that has an initializer is taken as that constant."""
    constant = {tensor.name for tensor in model.graph.initializer}
    return [info for info in model.graph.input if info.name not in constant]


def constants_of(graph: onnx.GraphProto, folder: Path, allowance: Allowance) -> Iterator[Tensor]:
    for dense in graph.initializer:
        yield tensor_of(dense.name, read_tensor(dense, folder, allowance))
    for sparse in graph.sparse_initializer:
        yield tensor_of(sparse.values.name, read_sparse(sparse, folder, allowance))


def all_nodes(graph: onnx.GraphProto) -> Iterator[onnx.NodeProto]:
    """With those of the graphs within it."""
    for node in graph.node:
        yield node
        yield from (inner for attribute in node.attribute for inner in all_nodes(attribute.g))


def op_of(node: onnx.NodeProto) -> str:
    return node.op_type if node.domain in _STANDARD else f"{node.domain}.{node.op_type}"


def operator_of(node: onnx.NodeProto, folder: Path, allowance: Allowance) -> Operator:
    attributes = {attribute.name: _plain(attribute, folder, allowance) for attribute in node.attribute}
    attributes |= {
        name: 0 for name in _FLAGS if isinstance(attributes.get(name), int) and attributes[name] != 1
    }
    return Operator(op_of(node), tuple(node.input), tuple(node.output), attributes, node.name)


def _plain(attribute: onnx.AttributeProto, folder: Path, allowance: Allowance) -> Any:
    def convert(value: Any) -> Any:
        if isinstance(value, list):
            return tuple(map(convert, value))
        if isinstance(value, onnx.TensorProto):
            return read_tensor(value, folder, allowance)
        if isinstance(value, onnx.SparseTensorProto):
            return read_sparse(value, folder, allowance)
        return value.decode(errors="replace") if isinstance(value, bytes) else value

    try:
        return convert(onnx.helper.get_attribute_value(attribute))
    except ValueError as error:
        raise Malformed(f"the attribute '{attribute.name}' has no value") from error


def _names(graph: onnx.GraphProto) -> Iterator[object]:
    for info in (*graph.input, *graph.output):
        yield from (info.name, *(size.dim_param for size in info.type.tensor_type.shape.dim))
    yield from (tensor.name for tensor in graph.initializer)
    for node in all_nodes(graph):
        yield from (node.name, node.op_type, node.domain, *node.input, *node.output)
        yield from (attribute.name for attribute in node.attribute)


def _inlined(model: onnx.ModelProto) -> onnx.ModelProto:
    functions = {(f.domain, f.name, f.overload): f for f in model.functions}
    sizes: dict[tuple[str, str, str], int | None] = {}

    def size(node: onnx.NodeProto) -> int:
        """How many nodes it becomes, which a few nested calls can make huge. A large one counts as many."""
        key = (node.domain, node.op_type, node.overload)
        if key not in functions:
            inner = sum(size(inner) for attribute in node.attribute for inner in attribute.g.node)
            return 1 + inner + node.ByteSize() // _NODE_BYTES
        if key not in sizes:
            sizes[key] = None
            sizes[key] = 1 + sum(map(size, functions[key].node))
        if (known := sizes[key]) is None:
            raise Malformed(f"the function '{node.op_type}' calls itself")
        return known

    try:
        total = sum(map(size, model.graph.node))
    except RecursionError:
        raise Unrunnable("its functions are nested too deeply") from None
    if total > (most := _MOST_NODES + model.ByteSize() // _NODE_BYTES):
        raise Unrunnable(f"its functions expand to {total:,} nodes; the limit is {most:,}")
    try:
        return onnx.inliner.inline_local_functions(model, convert_version=True)
    except Exception as error:  # The C++ library raises many kinds.
        raise Malformed(f"its functions cannot be inlined: {error}") from error
