"""Computes a model of one operator with ONNX Runtime, or as nearly so as its kernels allow."""

import ctypes
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tilewright.compiler.frontends.onnx.types import NAMES, numpy_type
from tilewright.compiler.refusals import Unrunnable
from tilewright.isa.dtypes import Array

Feeds = Mapping[str, Array]
Method = Callable[[Feeds], list[Array]]

# Newer versions only add types, but ONNX Runtime lags behind the `onnx` package and would refuse the model.
NEWEST_IR_VERSION = 10
_FATAL_ONLY = 4
_SECONDS_A_RUN = 120.0
# From this opset on, a new version of an operator mostly adds types, and often has no kernel of its own.
_RETYPED_OPSET = 22
_RECURRENT = ("RNN", "GRU", "LSTM")
# The reference evaluator of the `onnx` package ignores some of their inputs, attributes or opsets.
_WRONG_IN_REFERENCE = (*_RECURRENT, "ConvTranspose", "Softmax", "LogSoftmax", "Hardmax")
# What these give depends on the type that they are given.
_NEVER_RETYPED = ("BitCast", "Cast", "CastLike", "QuantizeLinear")
_NO_TENSOR = "its result is a sequence or an optional value, and only tensors are supported"


def open_session(model: onnx.ModelProto, optimized: str = "") -> Any:
    """Each node runs as it is written, unless the model is to be simplified into the file `optimized`."""
    import onnxruntime

    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.graph_optimization_level = levels.ORT_ENABLE_BASIC if optimized else levels.ORT_DISABLE_ALL
    options.intra_op_num_threads, options.log_severity_level = 1, _FATAL_ONLY
    options.optimized_model_filepath = optimized
    # That fusion would cost a dense layer its name.
    return onnxruntime.InferenceSession(
        model.SerializeToString(),
        options,
        ["CPUExecutionProvider"],
        enable_fallback=False,
        disabled_optimizers=["MatMulAddFusion"],
    )


def run_session(session: Any, outputs: Sequence[str] | None, feeds: Feeds) -> list[Any]:
    """A whole model's results. The run is timed, as a `Loop` may never end."""
    from onnxruntime import RunOptions

    options = RunOptions()
    timer = threading.Timer(_SECONDS_A_RUN, setattr, (options, "terminate", True))
    timer.start()
    try:
        return list(session.run(outputs, dict(feeds), options))
    except Exception:  # Its errors share no base class.
        if options.terminate:
            raise Unrunnable(f"one run took over {_SECONDS_A_RUN:g} s; a Loop may never end") from None
        raise
    finally:
        timer.cancel()


def evaluate(model: onnx.ModelProto, feeds: Feeds) -> list[Array]:
    """By the first method that can. A float result may be f32 where the standard gives it another type."""
    problems = []
    if _overflows_division(model, feeds):
        return _by_reference(model, feeds)
    for method in _methods(model):
        try:
            return method(feeds)
        except Unrunnable as error:
            problems.append(error)
        # If the method can run the operator on other values, the fault is in these.
        if _rehearsal(model, method) is not None:
            raise problems[-1]
    raise problems[0]


def rehearse(model: onnx.ModelProto) -> list[Array]:
    """The results for made-up inputs, which show that it can run, and their shapes."""
    for method in _methods(model):
        if (results := _rehearsal(model, method)) is not None:
            return results
    return evaluate(model, _filled(model, 0))


def _overflows_division(model: onnx.ModelProto, feeds: Feeds) -> bool:
    """The lowest integer divided by -1 makes the processor trap in ONNX Runtime, which ends the process."""
    node = model.graph.node[0]
    if node.op_type not in ("Div", "Mod"):
        return False
    arrays = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer} | dict(feeds)
    signed = [array for array in arrays.values() if array.dtype.kind == "i"]
    return any((a == np.iinfo(a.dtype).min).any() for a in signed) and any((a == -1).any() for a in signed)


def _rehearsal(model: onnx.ModelProto, method: Method) -> list[Array] | None:
    # Zero is always an index, and one a divisor.
    for value in (0, 1):
        with suppress(Unrunnable):
            return method(_filled(model, value))
    return None


def _filled(model: onnx.ModelProto, value: int) -> Feeds:
    kinds = {info.name: info.type.tensor_type for info in model.graph.input}
    return {
        name: np.full([size.dim_value for size in kind.shape.dim], value, numpy_type(NAMES[kind.elem_type]))
        for name, kind in kinds.items()
    }


def _methods(model: onnx.ModelProto) -> Iterator[Method]:
    """ONNX Runtime has no kernel for some versions and types of an operator, and for a few operators."""
    op = model.graph.node[0].op_type
    if is_dilated_same_pool(model.graph.node[0]):
        yield partial(_by_reference, model)
        return
    yield partial(_by_runtime, model, ())
    wide = () if op in _NEVER_RETYPED else ("bf16", "f16", "f64") if op in _WRONG_IN_REFERENCE else ("bf16",)
    for form in _versions(model):
        yield partial(_by_runtime, form, wide)
    if op not in _WRONG_IN_REFERENCE:
        yield partial(_by_reference, model)


def is_dilated_same_pool(node: onnx.NodeProto) -> bool:
    """ONNX Runtime leaves the dilation out of its padding, and so gives another shape than the standard."""
    is_same = any(a.name == "auto_pad" and a.s.startswith(b"SAME") for a in node.attribute)
    is_dilated = any(a.name == "dilations" and set(a.ints) != {1} for a in node.attribute)
    return node.op_type == "AveragePool" and is_same and is_dilated


def _versions(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    """The model, and the same operator in older opsets."""
    yield model
    with suppress(onnx.defs.SchemaError, onnx.version_converter.ConvertError, RuntimeError):
        since = onnx.defs.get_schema(model.graph.node[0].op_type, model.opset_import[0].version).since_version
        older = helper.make_model(model.graph, opset_imports=[helper.make_opsetid("", since)])
        yield older
        if since >= _RETYPED_OPSET:
            yield onnx.version_converter.convert_version(older, since - 1)


def _by_runtime(source: onnx.ModelProto, as_f32: tuple[str, ...], feeds: Feeds) -> list[Array]:
    """Tensors of the types `as_f32` are computed in f32."""
    from onnxruntime import OrtValue

    model = helper.make_model(source.graph, opset_imports=source.opset_import, ir_version=NEWEST_IR_VERSION)
    graph, fed, retyped = model.graph, {}, [numpy_type(name) for name in as_f32]
    for tensor in graph.initializer:
        if NAMES.get(tensor.data_type) in as_f32:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype("f4"), tensor.name))
    del graph.input[:], graph.value_info[:]
    for info in graph.output:
        info.ClearField("type")
    for name, given in feeds.items():
        array = np.asarray(given, np.float32 if given.dtype in retyped else given.dtype, order="C")
        if _is_native(array.dtype):
            code = helper.np_dtype_to_tensor_dtype(array.dtype)
            graph.input.append(helper.make_tensor_value_info(name, code, array.shape))
            fed[name] = OrtValue.ortvalue_from_numpy(array)
        else:
            graph.initializer.append(numpy_helper.from_array(array, name))
    _put_time_first(graph)
    try:
        results = open_session(model).run_with_ort_values(None, fed)
    except MemoryError:
        raise
    except Exception as error:  # Its errors share no base class.
        raise Unrunnable(f"ONNX Runtime cannot run it: {_reason(error)}") from error
    return [_array(result) for result in results]


def _put_time_first(graph: onnx.GraphProto) -> None:
    """ONNX Runtime's recurrent layers lack `layout = 1`, which is the same between transposes."""
    node = graph.node[0]
    layout = next((a for a in node.attribute if a.name == "layout" and a.i == 1), None)
    if node.op_type not in _RECURRENT or layout is None:
        return
    layout.i = 0
    for at, name in enumerate(node.input):
        if name and at in (0, 5, 6):
            node.input[at] = f"{name}, input {at} with time first"
            graph.node.append(helper.make_node("Transpose", [name], [node.input[at]], perm=(1, 0, 2)))
    for at, name in enumerate(node.output):
        if name:
            node.output[at], order = f"{name} with time first", (1, 0, 2) if at else (2, 0, 1, 3)
            graph.node.append(helper.make_node("Transpose", [node.output[at]], [name], perm=order))


def _is_native(dtype: np.dtype[Any]) -> bool:
    """Whether it is one of NumPy's own numbers, which are all that ONNX Runtime exchanges as arrays."""
    return dtype.kind in "biuf" and dtype.type.__module__ == "numpy"


def _array(value: Any) -> Array:
    if not value.has_value() or not value.is_tensor():
        raise Unrunnable(_NO_TENSOR)
    code = value.element_type()
    if code == onnx.TensorProto.STRING or _is_native(numpy_type(NAMES[code])):
        return np.array(value.numpy())
    content = ctypes.string_at(value.data_ptr(), size) if (size := value.tensor_size_in_bytes()) else b""
    return numpy_helper.to_array(onnx.TensorProto(dims=value.shape(), data_type=code, raw_data=content))


def _reason(error: Exception) -> str:
    """Without the status code, and the place in ONNX Runtime's source."""
    text = " ".join(str(error).split()).rpartition("Status Message: ")[2]
    return text.rpartition(" was false. ")[2].split(" : ", 3)[-1] or text


def _by_reference(model: onnx.ModelProto, feeds: Feeds) -> list[Array]:
    from onnx.reference import ReferenceEvaluator

    try:
        with np.errstate(all="ignore"), warnings.catch_warnings(action="ignore"):
            results = ReferenceEvaluator(model).run(None, dict(feeds))
    except Exception as error:  # Each operator of the evaluator has errors of its own.
        raise Unrunnable(f"ONNX's reference evaluator fails on it: {error.__cause__ or error}") from error
    if not all(isinstance(result, np.ndarray | np.generic) for result in results):
        raise Unrunnable(_NO_TENSOR)
    return [np.asarray(result) for result in results]
