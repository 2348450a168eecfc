"""Small float ONNX models, in the forms that PyTorch's exporters write."""

import math

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.support import onnx_text


class Net:
    """Adds a node for each call such as `net.Add(x, 1.0)`. With `swapped`, sums and products turn round."""

    def __init__(self, opset=17, *, swapped=False):
        self.opset, self.swapped = opset, swapped
        self.rng = np.random.default_rng(0)
        self.nodes, self.constants, self.feeds = [], [], {}

    def __getattr__(self, op):
        def add(*operands, outputs=1, **attributes):
            names = [each if isinstance(each, str) else self._constant(each) for each in operands]
            if self.swapped and op in ("Add", "Mul"):
                names.reverse()
            results = [f"t{len(self.nodes)}_{index}" for index in range(outputs)]
            self.nodes.append(helper.make_node(op, names, results, f"n{len(self.nodes)}", **attributes))
            return results[0] if outputs == 1 else results

        return add

    def _constant(self, data):
        array = np.asarray(data)
        array = array.astype(np.float32) if array.dtype == np.float64 else array
        self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
        return self.constants[-1].name

    def random(self, *shape, scale=1.0):
        return np.asarray(self.rng.standard_normal(shape) * scale, np.float32)

    def feed(self, data):
        name = f"x{len(self.feeds)}"
        self.feeds[name] = data
        return name

    def input(self, *shape):
        return self.feed(self.random(*shape))

    def save(self, folder, *outputs):
        inputs = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(data.dtype), data.shape)
            for name, data in self.feeds.items()
        ]
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "net", inputs, results, self.constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", self.opset)], ir_version=10)
        onnx.save(onnx.shape_inference.infer_shapes(model), folder / "net.onnx")
        return folder / "net.onnx"

    def expected(self, path):
        return onnx_text.expected(path, self.feeds.values())


def linear(net, x, inputs, outputs):
    product = net.MatMul(x, net.random(inputs, outputs, scale=inputs**-0.5))
    return net.Add(net.random(outputs, scale=0.3), product)


def mean(net, x, axes=(-1,)):
    return net.ReduceMean(x, list(axes)) if net.opset >= 18 else net.ReduceMean(x, axes=list(axes))


def layer_norm(net, x, width, form="pow"):
    gain, bias = 1 + net.random(width, scale=0.2), net.random(width, scale=0.2)
    if form == "operator":
        return net.LayerNormalization(x, gain, bias)
    centre = mean(net, x)
    centred = net.Sub(x, centre)
    square = net.Mul(centred, centred) if form == "product" else net.Pow(centred, 2.0)
    deviation = net.Sqrt(net.Add(mean(net, square), 1e-5))
    if form == "reciprocal":
        normal = net.Mul(centred, net.Reciprocal(deviation))
    else:
        normal = net.Div(net.Sub(x, centre) if form == "twice" else centred, deviation)
    return normal if form == "plain" else net.Add(net.Mul(normal, gain), bias)


def gelu(net, x, form="erf"):
    if form in ("none", "tanh"):
        return net.Gelu(x, approximate=form)
    if form.startswith("erf"):
        inner = net.Mul(x, 0.5**0.5) if form == "erf_half_first" else net.Div(x, 2**0.5)
        gate = net.Add(net.Erf(inner), 1.0)
    elif form == "tanh_factored":
        polynomial = net.Add(1.0, net.Mul(net.Mul(x, 0.044715), x))
        gate = net.Add(1.0, net.Tanh(net.Mul(net.Mul(x, 0.7978845608), polynomial)))
    else:
        cube = net.Pow(x, 3.0) if form == "tanh_pow" else net.Mul(x, net.Mul(x, x))
        gate = net.Add(net.Tanh(net.Mul(net.Add(x, net.Mul(cube, 0.044715)), math.sqrt(2 / math.pi))), 1.0)
    if form in ("erf_half_first", "tanh_pow"):
        return net.Mul(net.Mul(x, 0.5), gate)
    return net.Mul(x, net.Mul(gate, 0.5)) if form == "erf_half_gate" else net.Mul(net.Mul(x, gate), 0.5)


def attention(net, q, k_transposed, v, depth, scale="div", mask=None):
    """`mask` is a function of the scores."""
    if scale == "both":
        q, k_transposed = net.Mul(q, depth**-0.25), net.Mul(k_transposed, depth**-0.25)
    scores = net.MatMul(net.Div(q, depth**0.5) if scale == "query" else q, k_transposed)
    if scale in ("div", "mul"):
        scores = net.Div(scores, depth**0.5) if scale == "div" else net.Mul(scores, depth**-0.5)
    return net.MatMul(net.Softmax(mask(scores) if mask else scores, axis=-1), v)


def self_attention(net, x, shape, heads, scale="div", mask=None):
    batch, tokens, width = shape

    def split(order):
        parts = net.Reshape(linear(net, x, width, width), [batch, tokens, heads, width // heads])
        return net.Transpose(parts, perm=order)

    q, k, v = split([0, 2, 1, 3]), split([0, 2, 3, 1]), split([0, 2, 1, 3])
    mixed = net.Transpose(attention(net, q, k, v, width // heads, scale, mask), perm=[0, 2, 1, 3])
    return linear(net, net.Reshape(mixed, list(shape)), width, width)


def feed_forward(net, x, width, hidden, norm="pow", activation="erf"):
    y = linear(net, gelu(net, linear(net, x, width, hidden), activation), hidden, width)
    return layer_norm(net, net.Add(y, x), width, norm)


def encoder_layer(net, shape=(1, 8, 16), heads=2, hidden=32):
    """BERT's, with the last quarter of the tokens masked."""
    batch, tokens, width = shape
    x = net.input(*shape)
    attended = np.broadcast_to(np.arange(tokens) < tokens * 3 // 4, (batch, 1, 1, tokens))
    mask = net.Mul(net.Sub(1.0, net.feed(attended.astype(np.float32))), float(np.finfo(np.float32).min))
    norm = "operator" if net.opset >= 17 else "pow"
    scale = "both" if net.opset >= 14 else "div"
    mixed = self_attention(net, x, shape, heads, scale, lambda scores: net.Add(scores, mask))
    x = layer_norm(net, net.Add(mixed, x), width, norm)
    return feed_forward(net, x, width, hidden, norm, "none" if net.opset >= 20 else "erf")
