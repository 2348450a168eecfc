"""Small ONNX models for the tests of `verify`."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper


def save(path, nodes, shape, constants, **saving):
    """A model from the f32 input `x` to the f32 output `y`."""
    graph = helper.make_graph(
        [
            helper.make_node(op, inputs.split(), [output], name=output, **more)
            for op, inputs, output, more in nodes
        ],
        "model",
        [helper.make_tensor_value_info("x", TensorProto.FLOAT, shape)],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, None)],
        [numpy_helper.from_array(np.asarray(data), name) for name, data in constants.items()],
    )
    onnx.save(
        helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8), path, **saving
    )
    return path


def float_network(path, *, gain=1.0, batch=1, **saving):
    rng = np.random.default_rng(0)
    nodes = [
        ("Conv", "x w1", "first", {"pads": [1, 1, 1, 1]}),
        ("Tanh", "first", "bent", {}),
        ("Conv", "bent w2", "second", {}),
        ("Sigmoid", "second", "y", {}),
    ]
    weights = {"w1": rng.normal(0, 0.3, (4, 3, 3, 3)) * gain, "w2": rng.normal(0, 0.5, (5, 4, 1, 1))}
    return save(
        path, nodes, [batch, 3, 6, 7], {name: w.astype(np.float32) for name, w in weights.items()}, **saving
    )


def qdq_network(path):
    rng = np.random.default_rng(0)

    def requantized(name, source, scale):
        return [
            ("QuantizeLinear", f"{source} {scale} zero", f"{name}_q", {}),
            ("DequantizeLinear", f"{name}_q {scale} zero", name, {}),
        ]

    nodes = [
        *requantized("input", "x", "fine"),
        ("DequantizeLinear", "w w_scale zero", "weights", {}),
        ("Conv", "input weights", "sums", {"pads": [1, 1, 1, 1]}),
        *requantized("conv", "sums", "coarse"),
        ("Add", "conv input", "total", {}),
        *requantized("y", "total", "coarse"),
    ]
    scales = {"fine": np.float32(0.008), "coarse": np.float32(0.031), "w_scale": np.float32(0.004)}
    constants = {"w": rng.integers(-127, 128, (3, 3, 3, 3), np.int8), "zero": np.int8(0), **scales}
    return save(path, nodes, [1, 3, 6, 7], constants)
