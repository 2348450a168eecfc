"""PTO as text."""

import json
import zlib
from typing import Any

from tilewright.isa.dtypes import dtype_name
from tilewright.isa.pto.ir import Function, Op, Type, Value


def print_function(function: Function) -> str:
    """Constants and payloads appear as checksums."""
    inputs = ", ".join(f"%{value.name}: {_type(value.type)}" for value in function.inputs)
    lines = [f"func({inputs}) {{"]
    for name, data in function.constants.items():
        kind = _type(Type(data.shape, dtype_name(data.dtype)))
        lines.append(f"  %{name} = constant {{crc32={zlib.crc32(data.tobytes()):#010x}}} : {kind}")
    layer = None
    for op in function.ops:
        if op.layer != layer and op.layer < len(function.layers):
            layer = op.layer
            lines.append(
                f"  # layer {layer}: {function.layers[layer].op} {json.dumps(function.layers[layer].name)}"
            )
        lines.append(f"  {_operation(op)}")
    return "\n".join([*lines, f"  return {_names(function.outputs)}", "}", ""])


def _operation(op: Op) -> str:
    parts = [f"{_names(op.results)} ="] if op.results else []
    parts += [op.name, ", ".join(f"{role}=%{value.name}" for role, value in op.operands.items())]
    if op.attributes:
        parts.append("{" + ", ".join(f"{key}={_attribute(v)}" for key, v in op.attributes.items()) + "}")
    if op.results:
        parts.append(": " + ", ".join(_type(value.type) for value in op.results))
    return " ".join(filter(None, parts))


def _names(values: tuple[Value, ...]) -> str:
    return ", ".join(f"%{value.name}" for value in values)


def _type(kind: Type) -> str:
    return f"{kind.kind}<{'x'.join([*map(str, kind.shape), kind.dtype])}>"


def _attribute(value: Any) -> str:
    if isinstance(value, bytes):
        return f"bytes({len(value)}, crc32={zlib.crc32(value):#010x})"
    if isinstance(value, tuple | list):
        return f"[{', '.join(map(_attribute, value))}]"
    return json.dumps(value) if isinstance(value, str) else str(value)
