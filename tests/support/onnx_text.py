"""Small ONNX models from their text form, and their results by ONNX Runtime."""

import numpy as np
import onnx
import onnx.parser
import onnxruntime
from onnx import numpy_helper

import tilewright


def parse(graph, opset=21, functions="", **constants):
    """`graph` is `(inputs) => (outputs) { nodes }`. Keywords are initializers; lists of ints are int64."""
    header = f'<ir_version: 10, opset_import: ["": {opset}, "local": 1]>'
    model = onnx.parser.parse_model(f"{header} main {graph} {functions}")
    for name, value in constants.items():
        data = np.asarray(value)
        is_plain = data.dtype == np.float64 and not isinstance(value, np.ndarray)
        model.graph.initializer.append(numpy_helper.from_array(np.float32(data) if is_plain else data, name))
    return model


def save(folder, graph, opset=21, functions="", **constants):
    path = folder / "model.onnx"
    onnx.save(parse(graph, opset, functions, **constants), path)
    return path


def expected(path, inputs):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    session = onnxruntime.InferenceSession(path, options)
    return session.run(None, {info.name: x for info, x in zip(session.get_inputs(), inputs, strict=True)})


def assert_agrees(path, machine, inputs, *, rtol=1e-5, atol=1e-6, host=(), **options):
    """Integers must be equal. The host may convert types, and run only the operators `host`."""
    report = tilewright.run(path, machine, inputs=inputs, **options)
    assert not report.fault
    assert {layer.op for layer in report.layers if layer.on_host} - {"Narrow", "Widen"} == set(host)
    for got, wanted in zip(report.outputs.values(), expected(path, inputs), strict=True):
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(got, wanted, rtol, atol, strict=True)
        else:
            np.testing.assert_array_equal(got, wanted, strict=True)
    return report


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(np.float32)
