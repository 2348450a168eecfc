"""RNN, GRU and LSTM with each of their attributes, in floats and in integers, against ONNX Runtime."""

import numpy as np
import pytest

import tilewright
from tests.support.calls import assert_calls_agree
from tests.support.onnx_text import normal, save

GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
STEPS, BATCH, DEPTH, WIDTH = 4, 3, 5, 6


def layer(folder, op, attributes="", *, more="", before="", after="y = Identity(all)", lengths=False):
    """Its first states are inputs. `before` may compute `x` from `given`."""
    count, rows = 1 + ("bidirectional" in attributes), GATES[op] * WIDTH
    state = f"float[{count},{BATCH},{WIDTH}]"
    states, lasts = (["h", "c"][: 1 + (op == "LSTM")], ["last_h", "last_c"][: 1 + (op == "LSTM")])
    inputs = [f"float[{STEPS},{BATCH},{DEPTH}] given", *(f"{state} {name}" for name in states)]
    outputs = [f"float[{STEPS},{count},{BATCH},{WIDTH}] y", *(f"{state} {name}" for name in lasts)]
    node = f"""all, {", ".join(lasts)} = {op}<hidden_size={WIDTH}{", " * bool(attributes)}{attributes}>(
        x, w, r, b, {"lengths" if lengths else '""'}, {", ".join(states)}{more})"""
    return save(
        folder,
        f"({', '.join(inputs + [f'int32[{BATCH}] lengths'] * lengths)}) => ({', '.join(outputs)})"
        f"{{ {before or 'x = Identity(given)'} {node} {after} }}",
        w=normal(count, rows, DEPTH) / 2,
        r=normal(count, rows, WIDTH, seed=1) / 3,
        b=normal(count, 2 * rows, seed=2) / 2,
        p=normal(count, 3 * WIDTH, seed=3),
        step=np.float32(1 / 120),
        coarse=np.float32(1 / 20),
        zero=np.int8(3),
    )


FORMS = [
    *(
        (op, form)
        for op in GATES
        for form in ("", 'direction="reverse"', 'direction="bidirectional"', "clip=0.4")
    ),
    ("RNN", 'activations=["Relu"]'),
    ("GRU", "linear_before_reset=1"),
    ("LSTM", "input_forget=1"),
    ("LSTM", 'activations=["HardSigmoid", "Tanh", "Tanh"], activation_alpha=[0.3], activation_beta=[0.4]'),
]
FLOAT_FORMS = [
    ("RNN", 'direction="bidirectional", activations=["Relu", "Affine"], activation_alpha=[0.5], '
     "activation_beta=[0.1]"),
    *(("RNN", f'activations=["{name}"]') for name in ("LeakyRelu", "HardSigmoid", "Elu", "ThresholdedRelu")),
    ("GRU", 'activations=["Softsign", "ScaledTanh"], activation_alpha=[0.8], activation_beta=[1.5]'),
    ("LSTM", 'activations=["Sigmoid", "LeakyRelu", "Elu"], activation_alpha=[0.2, 0.7]'),
    *(("LSTM", f'activations=["Sigmoid", "{name}", "Tanh"]')
      for name in ("Softplus", "ThresholdedRelu", "LeakyRelu", "Elu", "HardSigmoid", "Affine", "ScaledTanh")),
]  # fmt: skip
QUANTIZED = {
    "before": "q = QuantizeLinear(given, step, zero) x = DequantizeLinear(q, step, zero)",
    "after": "k = QuantizeLinear(all, step, zero) y = DequantizeLinear(k, step, zero)",
}
EDGES = ("QuantizeLinear", "DequantizeLinear")


@pytest.mark.parametrize("op, attributes", FORMS + FLOAT_FORMS)
def test_in_floats(tmp_path, g2f, op, attributes):
    assert_calls_agree(layer(tmp_path, op, attributes), g2f)


@pytest.mark.parametrize("op, attributes", FORMS)
def test_in_integers(tmp_path, g2, op, attributes):
    after = QUANTIZED["after"].replace("step", "coarse" if "Relu" in attributes else "step")
    assert_calls_agree(layer(tmp_path, op, attributes, **QUANTIZED | {"after": after}), g2, host=EDGES)


@pytest.mark.parametrize("form, machine", [({}, "g2f"), (QUANTIZED, "g2")])
def test_with_peepholes(tmp_path, request, form, machine):
    path = layer(tmp_path, "LSTM", 'direction="bidirectional"', more=", p", **form)
    assert_calls_agree(path, request.getfixturevalue(machine), host=EDGES if form else ())


@pytest.mark.parametrize("op", GATES)
def test_with_sequences_of_their_own_lengths(tmp_path, g2f, op):
    path = layer(tmp_path, op, 'direction="bidirectional"', lengths=True)
    states = [normal(1, 2, BATCH, WIDTH)] * (1 + (op == "LSTM"))
    inputs = [normal(1, STEPS, BATCH, DEPTH), *states, np.int32([[4, 0, 2]])]
    assert_calls_agree(path, g2f, 1, inputs)
    too_long = [*(x[0] for x in inputs[:-1]), np.int32([4, 5, 2])]
    assert "sequence length" in str(tilewright.run(path, g2f, inputs=too_long).fault)


def test_with_the_batch_first(tmp_path, g2f):
    text = """(float[{}] x, float[{}] h) => (y, last) {{
        y, last = GRU<hidden_size=6, direction="bidirectional", layout={}>(x, w, r, "", "", h) }}"""
    weights, x, h = {"w": normal(2, 18, 5), "r": normal(2, 18, 6) / 3}, normal(4, 3, 5), normal(2, 3, 6)
    y, last = tilewright.run(
        save(tmp_path, text.format("4,3,5", "2,3,6", 0), **weights), g2f, inputs=[x, h]
    ).outputs.values()
    path = save(tmp_path, text.format("3,4,5", "3,2,6", 1), **weights)
    outputs = tilewright.run(path, g2f, inputs=[x.swapaxes(0, 1), h.swapaxes(0, 1)]).outputs
    np.testing.assert_array_equal(outputs["y"], y.transpose(2, 0, 1, 3))
    np.testing.assert_array_equal(outputs["last"], last.swapaxes(0, 1))


@pytest.mark.parametrize("op", GATES)
def test_quantize_gives_it_an_integer_form_that_keeps_state(tmp_path, g2, g2f, op):
    path, names = layer(tmp_path, op), ["h", "c"][: 1 + (op == "LSTM")]
    x = normal(8, STEPS, BATCH, DEPTH) / 3
    samples = {"given": x, **{name: normal(8, 1, BATCH, WIDTH) / 2 for name in names}}
    assert tilewright.quantize(path, samples, tmp_path / "int8.onnx").float_ops == ()
    state = {name: f"last_{name}" for name in names}
    assert_calls_agree(tmp_path / "int8.onnx", g2, 3, {"given": x}, state=state, host=EDGES)
    ours, exact = (
        tilewright.run(*each, inputs={"given": x}, state=state, stream=True).outputs["y"]
        for each in ((tmp_path / "int8.onnx", g2), (path, g2f))
    )
    assert np.abs(ours - exact).max() < 0.04
