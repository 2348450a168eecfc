"""A model under its format's own runtime, as a reference for accuracy."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.compiler.frontends.tflite.litert import Runner
from tilewright.files import read_bytes
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.runtime.samples import Port
from tilewright.runtime.tensors import quantized


def onnx_ports(path: Path) -> list[Port]:
    from tilewright.quantization.onnx_files import read_onnx

    return _ports(read_onnx(path))


def _ports(model: Any) -> list[Port]:
    """Whether a narrow integer input has a scale is known only once the model is compiled."""
    from tilewright.compiler.frontends.onnx.reader import fed_inputs
    from tilewright.quantization.onnx_files import port_of

    ports = map(port_of, fed_inputs(model))
    return [port._replace(is_quantized=port.dtype.kind in "iu" and port.dtype.itemsize < 4) for port in ports]


@contextmanager
def opened(path: Path) -> Iterator[tuple[list[Port], Callable[[Sequence[Array]], Array]]]:
    """Its inputs, and a function from their arrays to its first output."""
    if path.suffix.lower() == ".tflite":
        with closing(Runner(read_bytes(path), _by_litert, str(path))) as runner:
            yield runner(None), runner
    elif path.suffix.lower() == ".onnx":
        from tilewright.compiler.frontends.onnx.evaluation import open_session, run_session
        from tilewright.quantization.onnx_files import read_onnx, runtime_errors

        with runtime_errors(f"ONNX Runtime cannot run {path}"):
            model = read_onnx(path)
            ports, session = _ports(model), open_session(model)
            names = [port.name for port in ports]
            yield ports, lambda arrays: run_session(session, None, dict(zip(names, arrays, strict=True)))[0]
    else:
        raise InputError(f"--reference takes a .onnx or .tflite model, not {path}")


def _by_litert(interpreter: Any, arrays: Sequence[Array] | None) -> Any:
    inputs = interpreter.get_input_details()
    if arrays is None:
        interpreter.allocate_tensors()
        return [Port(each["name"], each["shape"].tolist(), np.dtype(each["dtype"])) for each in inputs]
    interpreter.reset_all_variables()
    for each, x in zip(inputs, arrays, strict=True):
        scale, zero = each["quantization"]
        if scale and x.dtype.kind == "f":
            x = quantized(x, scale, zero, each["dtype"])
        interpreter.set_tensor(each["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
