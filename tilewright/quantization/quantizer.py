"""Float ONNX to per-channel int8 QDQ, by ONNX Runtime's static quantiser."""

import logging
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import onnx

from tilewright.compiler.frontends.onnx.evaluation import open_session
from tilewright.compiler.frontends.onnx.opsets import converted
from tilewright.compiler.frontends.onnx.recurrence import GATES
from tilewright.files import protecting_inputs, read_bytes, reserve, write_bytes
from tilewright.isa.errors import InputError
from tilewright.isa.resources import temporary_folder, working_in
from tilewright.quantization.calibration import Calibration, Sample, samples_for
from tilewright.quantization.measuring import layer_errors
from tilewright.quantization.report import QuantizationReport

log = logging.getLogger(__name__)

_PER_CHANNEL_OPSET = 13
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


@protecting_inputs()
def quantize(
    model: str | os.PathLike[str], calibration: Calibration, output: str | os.PathLike[str]
) -> QuantizationReport:
    """Writes `model` as int8 to `output`, and reports each layer's error on the calibration data."""
    source, target = Path(model), Path(output)
    reserve(target)
    original = _read(source)
    constants = {tensor.name for tensor in original.graph.initializer}
    samples = samples_for([v for v in original.graph.input if v.name not in constants], calibration)
    if not samples:
        raise InputError(f"{source} has no inputs to calibrate")

    with temporary_folder("quantize") as folder, _as_input_error(source), working_in(folder):
        folded, result = Path(folder, "float.onnx"), Path(folder, "int8.onnx")
        _fold(original, folded)
        log.info("Calibrating on %d sample(s)", len(samples))
        _quantize_static(folded, samples, result)
        quantized = onnx.load(result)
        log.info("Measuring each layer's error")
        layers = layer_errors(onnx.load(folded), quantized, samples)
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


def _fold(model: onnx.ModelProto, path: Path) -> None:
    """Folds constants and batch norms, and keeps to standard operators."""
    constants = {tensor.name for tensor in model.graph.initializer}
    if model.ir_version >= 4:
        # A constant that is also an input could be overridden, so it would not fold.
        inputs = [value for value in model.graph.input if value.name not in constants]
        model.graph.ClearField("input")
        model.graph.input.extend(inputs)
    if any(o.domain in ("", "ai.onnx") and o.version < _PER_CHANNEL_OPSET for o in model.opset_import):
        model = converted(model, _PER_CHANNEL_OPSET)
    open_session(model, str(path))
    folded = onnx.load(path)
    domains = {"", *(node.domain for node in folded.graph.node)}
    opsets = [opset for opset in folded.opset_import if opset.domain in domains]
    folded.ClearField("opset_import")
    folded.opset_import.extend(opsets)
    onnx.save(folded, path)


def _quantize_static(source: Path, samples: Sequence[Sample], target: Path) -> None:
    from onnxruntime import quantization as ort
    from onnxruntime.quantization.operators.qdq_base_operator import QDQOperatorBase
    from onnxruntime.quantization.registry import QDQRegistry, QLinearOpsRegistry

    feeds = iter(samples)

    class Reader(ort.CalibrationDataReader):
        def get_next(self) -> Sample | None:
            return next(feeds, None)

    class Recurrent(QDQOperatorBase):
        """Its states stay floats, as 8 bits would lose what a call adds to them."""

        def quantize(self) -> None:
            for name in filter(None, (self.node.input[0], self.node.output[0])):
                self.quantizer.quantize_activation_tensor(name)
            for name in self.node.input[1:3]:
                if self.quantizer.is_input_a_initializer(name):
                    self.quantizer.quantize_weight_tensor_per_channel(name, 1)

    with patch.dict(QDQRegistry, dict.fromkeys(GATES, Recurrent)):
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
        if node.op_type not in _CONVERSIONS
        and floats.intersection(node.input[:3] if node.op_type in GATES else (*node.input, *node.output))
    )
