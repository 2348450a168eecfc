"""An ONNX file as ONNX Runtime takes it: whole, and with its sizes open."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx

from tilewright.compiler.refusals import Unrunnable
from tilewright.files import read_bytes
from tilewright.isa.errors import InputError
from tilewright.runtime.samples import Port


def read_onnx(path: Path) -> onnx.ModelProto:
    data = read_bytes(path)
    try:
        model = onnx.load_model_from_string(data)
        # This refuses data outside the model's folder.
        onnx.load_external_data_for_model(model, str(path.parent))
    except Exception as error:  # protobuf's errors, the checker's and the system's.
        raise InputError(f"cannot read {path} as an ONNX model: {error}") from None
    if not model.graph.node:
        raise InputError(f"{path} is not an ONNX model, or has no nodes")
    return model


def port_of(value: onnx.ValueInfoProto) -> Port:
    kind = value.type.tensor_type
    if not kind.elem_type:
        raise InputError(f"input '{value.name}' is not a tensor")
    shape = [max(size.dim_value, 0) or None for size in kind.shape.dim] if kind.HasField("shape") else None
    return Port(value.name, shape, onnx.helper.tensor_dtype_to_np_dtype(kind.elem_type))


@contextmanager
def runtime_errors(problem: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        # ONNX Runtime's errors share no base.
        if not isinstance(error, Unrunnable) and not type(error).__module__.startswith("onnx"):
            raise
        raise InputError(f"{problem}: {error}") from None
