"""Float ONNX to per-channel int8 QDQ, by ONNX Runtime's static quantiser."""

import logging
import math
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from tilewright.files import check_writable, read_bytes, write_bytes
from tilewright.isa.errors import InputError
from tilewright.quantization.calibration import Calibration, Sample, samples_for
from tilewright.quantization.report import LayerError, QuantizationReport

log = logging.getLogger(__name__)

_PER_CHANNEL_OPSET = 13
_MOST_DB = 200.0
_CONVERSIONS = ("QuantizeLinear", "DequantizeLinear")
_QUANTIZED = (
    *_CONVERSIONS,
    "DynamicQuantizeLinear",
    "QLinearConv",
    "QLinearMatMul",
    "ConvInteger",
    "MatMulInteger",
)
#: Quantised beside the quantiser's own choice, as they would else be float islands in a CNN.
_ALSO = (
    "Flatten",
    "ReduceMean",
    "Sub",
    "Tanh",
    "HardSigmoid",
    "HardSwish",
    "Gelu",
    "Elu",
    "PRelu",
    "DepthToSpace",
)


def quantize(
    model: str | os.PathLike[str], calibration: Calibration, output: str | os.PathLike[str]
) -> QuantizationReport:
    """Writes `model` as int8 to `output`, and reports each layer's error on the calibration data."""
    try:
        import onnxruntime.quantization  # noqa: F401
    except ImportError:
        raise InputError("quantize needs ONNX Runtime: pip install onnxruntime") from None
    source, target = Path(model), Path(output)
    check_writable(target)
    original = _read(source)
    constants = {tensor.name for tensor in original.graph.initializer}
    samples = samples_for([v for v in original.graph.input if v.name not in constants], calibration)
    if not samples:
        raise InputError(f"{source} has no inputs to calibrate")

    with TemporaryDirectory(prefix="tilewright-") as folder, _as_input_error(source):
        folded, result = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        _fold(original, folded)
        log.info("Calibrating on %d sample(s)", len(samples))
        _quantize_static(folded, samples, result)
        quantized = onnx.load(result)
        log.info("Measuring each layer's error")
        layers = _layer_errors(onnx.load(folded), quantized, samples)
    if not layers:
        raise InputError(f"{source} has no float32 layer that ONNX Runtime can quantise")
    write_bytes(target, quantized.SerializeToString())
    return QuantizationReport(target, len(samples), layers, _float_ops(quantized.graph))


def _read(path: Path) -> onnx.ModelProto:
    data = read_bytes(path)
    try:
        model = onnx.load_model_from_string(data)
        # This refuses data outside the model's folder.
        onnx.load_external_data_for_model(model, str(path.parent))
    except Exception as error:  # protobuf's errors, the checker's and the system's.
        raise InputError(f"cannot read {path} as an ONNX model: {error}") from None
    if not model.graph.node:
        raise InputError(f"{path} is not an ONNX model, or has no nodes")
    if node := next((node for node in model.graph.node if node.op_type in _QUANTIZED), None):
        raise InputError(f"{path} is quantised already: it has a {node.op_type}")
    return model


@contextmanager
def _as_input_error(source: Path) -> Iterator[None]:
    """The quantiser also prints, and logs advice on steps that have been taken."""

    def is_ours(record: logging.LogRecord) -> bool:
        return "onnxruntime" not in record.pathname

    logging.getLogger().addFilter(is_ours)
    try:
        with redirect_stdout(sys.stderr):
            yield
    except (InputError, MemoryError):
        raise
    except Exception as error:  # ONNX Runtime's errors share no base.
        raise InputError(f"ONNX Runtime cannot quantise {source}: {error}") from None
    finally:
        logging.getLogger().removeFilter(is_ours)


def _session(model: onnx.ModelProto, optimized: Path | None = None) -> Any:
    import onnxruntime

    options, levels = onnxruntime.SessionOptions(), onnxruntime.GraphOptimizationLevel
    options.log_severity_level = 4
    options.graph_optimization_level = levels.ORT_ENABLE_BASIC if optimized else levels.ORT_DISABLE_ALL
    options.optimized_model_filepath = str(optimized or "")
    return onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])


def _fold(model: onnx.ModelProto, path: Path) -> None:
    """Folds constants and batch norms, and keeps to standard operators."""
    constants = {tensor.name for tensor in model.graph.initializer}
    if model.ir_version >= 4:
        # A constant that is also an input could be overridden, so it would not fold.
        inputs = [value for value in model.graph.input if value.name not in constants]
        model.graph.ClearField("input")
        model.graph.input.extend(inputs)
    if any(o.domain in ("", "ai.onnx") and o.version < _PER_CHANNEL_OPSET for o in model.opset_import):
        model = onnx.version_converter.convert_version(model, _PER_CHANNEL_OPSET)
    _session(model, path)
    folded = onnx.load(path)
    domains = {"", *(node.domain for node in folded.graph.node)}
    opsets = [opset for opset in folded.opset_import if opset.domain in domains]
    folded.ClearField("opset_import")
    folded.opset_import.extend(opsets)
    onnx.save(folded, path)


def _quantize_static(source: Path, samples: Sequence[Sample], target: Path) -> None:
    from onnxruntime import quantization as ort
    from onnxruntime.quantization.registry import QDQRegistry, QLinearOpsRegistry

    feeds = iter(samples)

    class Reader(ort.CalibrationDataReader):
        def get_next(self) -> Sample | None:
            return next(feeds, None)

    ort.quantize_static(
        source,
        target,
        Reader(),
        quant_format=ort.QuantFormat.QDQ,
        op_types_to_quantize=sorted({*QLinearOpsRegistry, *QDQRegistry, *_ALSO}),
        per_channel=True,
        activation_type=ort.QuantType.QInt8,
        weight_type=ort.QuantType.QInt8,
    )


def _layer_errors(
    original: onnx.ModelProto, quantized: onnx.ModelProto, samples: Sequence[Sample]
) -> tuple[LayerError, ...]:
    makers = {name: node for node in quantized.graph.node for name in node.output}
    constants = {tensor.name: tensor for tensor in quantized.graph.initializer}
    floats = {name for node in original.graph.node for name in node.output}
    pairs = []
    for node in quantized.graph.node:
        first = makers.get(node.input[0]) if node.op_type == "DequantizeLinear" else None
        if first and first.input[0] in makers:
            # The name of a model's output passes to its last conversion.
            pairs += [(name, first, node) for name in (first.input[0], node.output[0]) if name in floats][:1]
    if not pairs:
        return ()
    wanted = [name for name, _, _ in pairs], [last.output[0] for _, _, last in pairs]
    sessions = [
        _session(_exposing(model, names)) for model, names in zip((original, quantized), wanted, strict=True)
    ]
    signal, noise, worst = np.zeros((3, len(pairs)))
    for sample in samples:
        results = (session.run(names, sample) for session, names in zip(sessions, wanted, strict=True))
        for at, (exact, got) in enumerate(zip(*results, strict=True)):
            if not np.isfinite(exact).all():
                raise InputError(f"the float model's '{pairs[at][0]}' is not finite on the calibration data")
            error = np.abs(got.astype(np.float64) - exact)
            signal[at] += np.square(exact, dtype=np.float64).sum()
            noise[at] += np.square(error).sum()
            worst[at] = max(worst[at], error.max(initial=0))

    layers = []
    for at, (name, first, _) in enumerate(pairs):
        node = makers[first.input[0]]
        scale, zero = (numpy_helper.to_array(constants[operand]).item() for operand in first.input[1:3])
        ratio = _decibels(signal[at], noise[at])
        layers.append(LayerError(node.name or name, node.op_type, scale, zero, float(worst[at]), ratio))
    return tuple(layers)


def _decibels(signal: float, noise: float) -> float:
    if not noise or not signal:
        return -_MOST_DB if noise else _MOST_DB
    return min(max(10 * math.log10(signal / noise), -_MOST_DB), _MOST_DB)


def _exposing(model: onnx.ModelProto, names: Sequence[str]) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    known = {value.name for value in copy.graph.output}
    copy.graph.output.extend(
        onnx.ValueInfoProto(name=name) for name in dict.fromkeys(names) if name not in known
    )
    return copy


def _float_ops(graph: onnx.GraphProto) -> tuple[str, ...]:
    """The nodes that make or take floats, and do not stand between a pair of conversions."""
    typed = onnx.shape_inference.infer_shapes(onnx.helper.make_model(graph)).graph
    floats = {
        value.name
        for value in (*typed.input, *typed.value_info, *typed.output)
        if value.type.tensor_type.elem_type == onnx.TensorProto.FLOAT
    }
    floats -= {node.output[0] for node in graph.node if node.op_type == "DequantizeLinear"}
    floats -= {node.input[0] for node in graph.node if node.op_type == "QuantizeLinear"}
    return tuple(
        f"{node.name or node.output[0]} ({node.op_type})"
        for node in graph.node
        if node.op_type not in _CONVERSIONS and floats.intersection((*node.input, *node.output))
    )
