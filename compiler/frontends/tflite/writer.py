"""Writes a `Model` as a `.tflite` file."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import flatbuffers
import numpy as np
import tflite

from tilewright.compiler.frontends.tflite import schema
from tilewright.compiler.frontends.tflite.model import Model, Operator, Tensor

_DATA_ALIGNMENT = 16
_LAST_SHORT_CODE = 127


def write_model(model: Model) -> bytes:
    out = flatbuffers.Builder()
    buffers, graphs, written = [_table(out, "Buffer", {})], [model], []
    codes: dict[tuple[str, int, str], int] = {}

    def tensor_at(tensor: Tensor) -> int:
        if tensor.data is not None:
            buffers.append(_write_buffer(out, tensor.data.tobytes()))
        return _write_tensor(out, tensor, 0 if tensor.data is None else len(buffers) - 1)

    def operator_at(op: Operator) -> int:
        places = dict(
            zip(
                schema.GRAPH_OPTIONS.get(op.name, ()),
                range(len(graphs), len(graphs) + len(op.graphs)),
                strict=False,
            )
        )
        graphs.extend(op.graphs)
        code = codes.setdefault((op.name, op.version, op.custom_code), len(codes))
        return _write_operator(out, replace(op, options={**op.options, **places}), code)

    # The list grows by the graphs that its operators name.
    for graph in graphs:
        tensors, operators = list(map(tensor_at, graph.tensors)), list(map(operator_at, graph.operators))
        fields = {
            "Tensors": _tables(out, tensors),
            "Operators": _tables(out, operators),
            "Inputs": _vector(out, graph.inputs),
            "Outputs": _vector(out, graph.outputs),
        }
        written.append(_table(out, "SubGraph", fields))
    root = {
        "Version": schema.VERSION,
        "OperatorCodes": _tables(out, [_write_code(out, *code) for code in codes]),
        "Subgraphs": _tables(out, written),
        "Buffers": _tables(out, buffers),
    }
    out.Finish(_table(out, "Model", root), schema.FILE_IDENTIFIER)
    return bytes(out.Output())


def _table(out: Any, table: str, fields: Mapping[str, Any]) -> int:
    getattr(tflite, f"{table}Start")(out)
    for accessor, value in fields.items():
        getattr(tflite, f"{table}Add{accessor}")(out, value)
    return int(out.EndObject())


def _tables(out: Any, offsets: Sequence[int]) -> int:
    out.StartVector(4, len(offsets), 4)
    for offset in reversed(offsets):
        out.PrependUOffsetTRelative(offset)
    return int(out.EndVector())


def _vector(out: Any, numbers: Sequence[float], dtype: type = np.int32) -> int:
    return int(out.CreateNumpyVector(np.array(numbers, dtype)))


def _write_buffer(out: Any, data: bytes) -> int:
    out.Prep(_DATA_ALIGNMENT, len(data))
    return _table(out, "Buffer", {"Data": out.CreateByteVector(data)})


def _write_tensor(out: Any, tensor: Tensor, buffer: int) -> int:
    fields = {
        "Name": out.CreateString(tensor.name),
        "Shape": _vector(out, tensor.shape),
        "Type": schema.TYPE_CODES[tensor.dtype],
        "Buffer": buffer,
        "IsVariable": tensor.variable,
    }
    if tensor.dynamic_axes:
        signature = [-1 if axis in tensor.dynamic_axes else size for axis, size in enumerate(tensor.shape)]
        fields["ShapeSignature"] = _vector(out, signature)
    if tensor.scales:
        quantization = {
            "Scale": _vector(out, tensor.scales, np.float32),
            "ZeroPoint": _vector(out, tensor.zeros, np.int64),
            "QuantizedDimension": tensor.axis,
        }
        fields["Quantization"] = _table(out, "QuantizationParameters", quantization)
    return _table(out, "Tensor", fields)


def _write_code(out: Any, name: str, version: int, custom_code: str) -> int:
    code = schema.BUILTIN_CODES[name]
    fields = {"BuiltinCode": code, "DeprecatedBuiltinCode": min(code, _LAST_SHORT_CODE), "Version": version}
    if custom_code:
        fields["CustomCode"] = out.CreateString(custom_code)
    return _table(out, "OperatorCode", fields)


def _write_operator(out: Any, operator: Operator, code: int) -> int:
    fields = {
        "OpcodeIndex": code,
        "Inputs": _vector(out, operator.inputs),
        "Outputs": _vector(out, operator.outputs),
    }
    if operator.intermediates:
        fields["Intermediates"] = _vector(out, operator.intermediates)
    if operator.custom_options:
        fields["CustomOptions"] = out.CreateByteVector(operator.custom_options)
    if operator.options or operator.options_table:
        table = operator.options_table or schema.OPTIONS_TABLES[operator.name]
        union = next(union for union, tables in schema.OPTIONS_UNIONS.items() if table in tables.values())
        accessors = schema.option_fields(table)
        given = {field: value for field, value in operator.options.items() if value is not None}
        fields[union] = _table(out, table, {accessors[f]: _option(out, value) for f, value in given.items()})
        fields[f"{union}Type"] = getattr(getattr(tflite, union), table)
    return _table(out, "Operator", fields)


def _option(out: Any, value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return out.CreateNumpyVector(value)
    if isinstance(value, tuple | list):
        return _vector(out, value)
    return out.CreateString(value) if isinstance(value, str | bytes) else value
