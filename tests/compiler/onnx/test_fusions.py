"""Each fusion is found in every form, agrees with ONNX Runtime, and moves fewer bytes."""

import numpy as np
import pytest

import tilewright
from tests.support import network_models as models
from tests.support.network_checks import assert_agrees, fusions
from tests.support.network_models import Net


@pytest.fixture
def check(tmp_path, tiny):
    def run(net, outputs, *expected):
        path = net.save(tmp_path, *outputs)
        found = fusions(path, tiny)
        assert [text.split(",")[0] for text in found] == list(expected)
        report = assert_agrees(net, path, tiny)
        return [layer.op for layer in report.layers]

    return run


def conv_block(net, shape=(1, 3, 6, 6), ending="Relu"):
    x = net.Conv(net.input(*shape), net.random(8, shape[1], 3, 3), pads=[1] * 4)
    x = net.BatchNormalization(x, net.random(8), net.random(8), net.random(8), 1 + net.random(8) ** 2)
    return net.Relu(x) if ending == "Relu" else net.Clip(x, -1.0, 6.0)


def bare_attention(net, tokens=6, depth=4, **options):
    q, k, v = net.input(2, tokens, depth), net.input(2, depth, tokens), net.input(2, tokens, depth)
    return models.attention(net, q, k, v, depth, **options)


@pytest.mark.parametrize("ending", ["Relu", "Clip"])
def test_convolution_takes_batch_norm_and_clamp(check, ending):
    net = Net()
    assert check(net, [conv_block(net, ending=ending)], "convolution") == ["Conv"]


def test_convolution_takes_a_frozen_batch_norm_but_no_addend_by_column(check):
    net = Net(swapped=True)
    x = net.Conv(net.input(1, 3, 4, 4), net.random(4, 3, 1, 1), net.random(4))
    x = net.Add(net.Mul(x, net.random(4, 1, 1)), net.random(1, 4, 1, 1))
    assert check(net, [net.Add(x, net.random(4))], "convolution") == ["Conv", "Add"]


@pytest.mark.parametrize("ending", ["none", "relu", "gelu", "residual"])
def test_dense_layer(check, ending):
    net = Net(swapped=ending == "none")
    x = net.input(2, 3, 8)
    y = models.linear(net, x, 8, 8)
    endings = {"none": lambda: y, "relu": lambda: net.Relu(y), "gelu": lambda: models.gelu(net, y)}
    assert check(net, [endings.get(ending, lambda: net.Add(x, y))()], "dense layer") == ["Dense"]


@pytest.mark.parametrize("opset, swapped", [(11, False), (18, True)])
@pytest.mark.parametrize("form", ["pow", "product", "reciprocal", "twice", "plain"])
def test_layer_norm(check, opset, swapped, form):
    net = Net(opset, swapped=swapped)
    # The squares of these are beyond fp16.
    x = net.feed(net.random(2, 3, 20, scale=400))
    assert check(net, [models.layer_norm(net, x, 20, form)], "layer norm") == ["LayerNorm"]


def test_rms_norm_over_channels(check):
    net = Net()
    x = net.input(2, 5, 3)
    y = net.Mul(x, net.Div(1.0, net.Sqrt(net.Add(models.mean(net, net.Pow(x, 2.0), [1]), 1e-6))))
    assert check(net, [net.Mul(net.random(5, 1), y)], "RMS norm") == ["LayerNorm"]


@pytest.mark.parametrize("swapped", [False, True])
@pytest.mark.parametrize(
    "form", ["erf", "erf_half_first", "erf_half_gate", "tanh_pow", "tanh_product", "tanh_factored"]
)
def test_gelu(check, form, swapped):
    net = Net(swapped=swapped)
    assert check(net, [models.gelu(net, net.Mul(net.input(3, 7), 2.0), form)], "GELU") == ["Mul", "Gelu"]


def test_another_constant_is_no_gelu(check):
    net = Net()
    x = net.input(3, 7)
    check(net, [net.Mul(net.Mul(x, net.Add(net.Erf(net.Div(x, 1.5)), 1.0)), 0.5)])


@pytest.mark.parametrize("scale", ["div", "mul", "query", "both", "none"])
def test_attention_with_each_scale(check, scale):
    net = Net(swapped=scale == "mul")
    assert check(net, [bare_attention(net, scale=scale)], "blockwise attention") == ["Attention"]


@pytest.mark.parametrize("kind", ["add", "scaled", "keep", "drop", "both"])
def test_attention_with_each_mask(check, kind):
    net = Net(swapped=True)
    # The first query sees no key, and so weighs all alike.
    seen, lowest = np.tri(6, k=-1, dtype=bool), float(np.finfo(np.float32).min)
    masks = {
        "add": lambda scores: net.Add(scores, net.input(2, 1, 6)),
        "scaled": lambda scores: net.Mul(net.Add(scores, net.input(6, 6)), 0.5),
        "keep": lambda scores: net.Where(net.Greater(net.feed(seen.astype(np.float32)), 0.0), scores, lowest),
        "drop": lambda scores: net.Where(~seen, -1e9, scores),
        "both": lambda scores: net.Where(seen, net.Add(scores, net.input(6)), lowest),
    }
    assert check(net, [bare_attention(net, mask=masks[kind])], "blockwise attention")[-1] == "Attention"


def test_attention_keeps_the_guard_for_rows_without_keys(check):
    net = Net()
    mask = np.where(np.tri(6, k=-1), 0, -np.inf)
    weights = net.Softmax(net.Add(net.MatMul(net.input(2, 6, 4), net.input(2, 4, 6)), mask))
    y = net.MatMul(net.Where(net.IsNaN(weights), 0.0, weights), net.input(2, 6, 4))
    assert check(net, [y], "blockwise attention") == ["Attention"]


def test_a_mild_fill_is_no_mask(check):
    net = Net()
    check(net, [bare_attention(net, mask=lambda scores: net.Where(np.tri(6, dtype=bool), scores, -1.0))])


@pytest.mark.parametrize(
    "opset, shape, heads", [(11, (1, 8, 16), 2), (14, (2, 5, 18), 3), (20, (1, 8, 16), 4)]
)
def test_an_encoder_layer_needs_no_transpose_of_its_own(check, opset, shape, heads):
    net = Net(opset, swapped=opset == 14)
    expected = ["blockwise attention with its projections", "dense layer", "layer norm", "feed-forward block"]
    if opset >= 17:
        expected.remove("layer norm")
    check(net, [models.encoder_layer(net, shape, heads)], *expected)


def test_each_head_gets_its_own_mask(check):
    net = Net()
    x, bias = net.input(1, 5, 12), net.random(3, 5, 5)
    y = models.self_attention(net, x, (1, 5, 12), 3, mask=lambda scores: net.Add(scores, bias))
    check(net, [y], "blockwise attention with its projections", "dense layer")


@pytest.mark.parametrize(
    "build, inner",
    [
        (conv_block, "Conv"),
        (bare_attention, "Softmax"),
        (bare_attention, "Div"),
        (lambda net: models.gelu(net, net.input(3, 7)), "Erf"),
        (lambda net: models.layer_norm(net, net.input(3, 7), 7), "Sqrt"),
        (lambda net: models.linear(net, net.input(3, 7), 7, 4), "MatMul"),
    ],
)
@pytest.mark.parametrize("as_output", [True, False])
def test_another_user_of_an_inner_tensor_prevents_fusion(check, build, inner, as_output):
    net = Net()
    result = build(net)
    name = next(node.output[0] for node in net.nodes if node.op_type == inner)
    check(net, [result, name if as_output else net.Neg(name)])


LARGE = {
    "convolution": lambda net: conv_block(net, (1, 3, 48, 48)),
    "dense": lambda net: net.Relu(models.linear(net, net.input(128, 8), 8, 128)),
    "gelu": lambda net: models.gelu(net, net.input(128, 128)),
    "attention": lambda net: bare_attention(net, 96, 8),
}


def bytes_moved(path, machine, disable=()):
    counters = tilewright.run(path, machine, on="cycle", disable=disable).counters
    return counters["load_bytes"], counters["store_bytes"]


@pytest.mark.parametrize("name", [*LARGE, "layer norm"])
def test_fewer_bytes_move(tmp_path, tiny, name):
    net = Net()
    build = LARGE.get(name, lambda net: models.layer_norm(net, net.input(64, 128), 128))
    path = net.save(tmp_path, build(net))
    assert fusions(path, tiny) and not fusions(path, tiny, ["fusion"])
    assert sum(bytes_moved(path, tiny)) < sum(bytes_moved(path, tiny, ["fusion"]))


@pytest.mark.full
def test_scores_never_leave_the_scratchpad(tmp_path, g2f):
    net = Net()
    path = net.save(tmp_path, bare_attention(net, 320, 16))
    (result,) = assert_agrees(net, path, g2f).outputs.values()
    assert bytes_moved(path, g2f)[1] == result.nbytes


@pytest.mark.parametrize(
    "rows, width, hidden",
    [(64, 8, 1600), (330, 384, 400), pytest.param(100, 384, 800, marks=pytest.mark.full)],
)
def test_a_feed_forward_block_keeps_its_hidden_tensor_inside(tmp_path, g2f, rows, width, hidden):
    net = Net()
    path = net.save(tmp_path, models.feed_forward(net, net.input(rows, width), width, hidden))
    assert [text.split(",")[0] for text in fusions(path, g2f)] == ["feed-forward block"]
    (result,) = assert_agrees(net, path, g2f).outputs.values()
    stored = bytes_moved(path, g2f)[1]
    assert stored == result.nbytes if rows == 64 else stored < bytes_moved(path, g2f, ["fusion"])[1]


@pytest.mark.parametrize("options, tolerance", [({"disable": ["fusion"]}, 4e-3), ({"dtype": "bf16"}, 3e-2)])
def test_an_encoder_layer_unfused_and_in_bf16(tmp_path, tiny, options, tolerance):
    net = Net(11)
    assert_agrees(net, net.save(tmp_path, models.encoder_layer(net)), tiny, tolerance, **options)
