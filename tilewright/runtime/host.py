"""Computes the steps of a program that the accelerator does not."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tilewright.compiler.frontends.narrowing import converted
from tilewright.compiler.frontends.pto import fallback
from tilewright.compiler.frontends.tflite.litert import run_reference
from tilewright.compiler.library.quantized.scaling import limits
from tilewright.compiler.library.quantized.tables import round_away
from tilewright.isa.binary.program import HostStep
from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.errors import InputError
from tilewright.isa.pto.ir import Op, host_step


def run_host(step: HostStep, inputs: Sequence[Array]) -> list[Array]:
    """The step's results, in the types and shapes that it declares."""
    if step.kind not in _KINDS:
        raise InputError(f"layer {step.layer} is a host step of the unknown kind '{step.kind}'")
    results = [np.asarray(result) for result in _KINDS[step.kind](step, inputs)]
    got = ", ".join(f"{result.dtype} {list(result.shape)}" for result in results)
    declared = ", ".join(f"{DTYPES[tensor.dtype]} {list(tensor.shape)}" for tensor in step.outputs)
    if got != declared:
        raise InputError(f"layer {step.layer} gave {got} on the host, but the model declares {declared}")
    return results


def run_host_op(op: Op, inputs: Sequence[Array]) -> list[Array]:
    """The same for a `host` operation of PTO; this is the `host` that the interpreter takes."""
    return run_host(host_step(op), inputs)


def host_with(functions: Mapping[str, Callable[..., Any]]) -> Callable[[Op, Sequence[Array]], list[Array]]:
    """As `run_host_op`, with the functions of custom operators."""
    return lambda op, inputs: run_host(with_function(host_step(op), functions), inputs)


def with_function(step: HostStep, functions: Mapping[str, Callable[..., Any]]) -> HostStep:
    name = str(step.attributes.get("name"))
    return replace(step, function=functions[name]) if step.kind == "python" and name in functions else step


def _python(step: HostStep, inputs: Sequence[Array]) -> list[Array]:
    from tilewright.compiler.frontends.custom import call_function

    name = str(step.attributes.get("name"))
    if step.function is None:
        raise InputError(
            f"layer {step.layer} is a Python function; give it again, as in ops={{{name!r}: function}}"
        )
    return call_function(step.function, name, inputs)


def _tflite(step: HostStep, inputs: Sequence[Array]) -> list[Array]:
    tensors, outputs = run_reference(step.payload, inputs, what=f"layer {step.layer} on the host")
    return [tensors[index] for index in outputs]


def _onnx(step: HostStep, inputs: Sequence[Array]) -> list[Array]:
    from tilewright.compiler.frontends.onnx.fallback import run_step

    return run_step(step, inputs)


def _convert(step: HostStep, inputs: Sequence[Array]) -> list[Array]:
    """To or from a type that the accelerator lacks."""
    result = step.outputs[0]
    return [converted(inputs[0], result.dtype, str(step.attributes.get("what"))).reshape(result.shape)]


def _quantize(step: HostStep, inputs: Sequence[Array]) -> list[Array]:
    """Saturates, and takes NaN as zero."""
    dtype = step.outputs[0].dtype
    rounded = np.rint if step.attributes.get("rounding") == "even" else round_away
    with np.errstate(over="ignore"):
        steps = np.nan_to_num(rounded(inputs[0] / np.float32(step.attributes["scale"])))
    return [
        np.clip(steps.astype(np.float64) + int(step.attributes["zero"]), *limits(dtype)).astype(DTYPES[dtype])
    ]


def _dequantize(step: HostStep, inputs: Sequence[Array]) -> list[Array]:
    centred = inputs[0].astype(np.float64) - int(step.attributes["zero"])
    return [(centred * float(step.attributes["scale"])).astype(np.float32)]


_KINDS: Mapping[str, Callable[[HostStep, Sequence[Array]], list[Array]]] = {
    "tflite": _tflite,
    "onnx": _onnx,
    "python": _python,
    "convert": _convert,
    "empty": lambda step, _: [np.zeros(tensor.shape, DTYPES[tensor.dtype]) for tensor in step.outputs],
    fallback.KIND: fallback.run_step,
    "quantize": _quantize,
    "dequantize": _dequantize,
}
