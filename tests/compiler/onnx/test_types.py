"""Which type each tensor is held in, what the host does, and what the report says of both."""

import json

import numpy as np
import pytest

import tilewright
from tests.support.onnx_text import assert_agrees, expected, normal, save
from tilewright import InputError
from tilewright.cli.entry import main
from tilewright.isa.binary import twx
from tilewright.sources.model import Model

DENSE = "(float[4, 8] x) => (float[4, 8] y) { h = MatMul(x, w)\n a = Tanh(h)\n y = Add(a, b) }"
LOOK_UP = """(int64[1, 5] ids, int64[1, 5] mask) => (float[1, 5, 8] y, int64[1, 5] best) {
    rows = Gather(table, ids)
    keep = Cast <to = 1> (mask)
    column = Unsqueeze(keep, last)
    y = Mul(rows, column)
    best = ArgMax <axis = 2, keepdims = 0> (y)
}"""
MASKED = """(float[2, 6] x, int64[2, 6] mask) => (float[2, 6] y) {
    scores = MatMul(x, w)
    keep = Cast <to = 1> (mask)
    drop = Sub(one, keep)
    bias = Mul(drop, lowest)
    sums = Add(scores, bias)
    y = Softmax(sums)
}"""


@pytest.fixture
def look_up(tmp_path):
    return save(tmp_path, LOOK_UP, table=np.float32(np.float16(normal(40, 8))), last=[2])


@pytest.mark.parametrize(("dtype", "atol"), [("fp16", 4e-3), ("bf16", 4e-2)])
def test_edges_keep_their_types_and_casts_are_reported(tmp_path, g2f, dtype, atol):
    path, short = save(tmp_path, DENSE, w=normal(8, 8), b=normal(8)), dtype.replace("fp", "f")
    assert_agrees(path, g2f, [normal(4, 8, seed=1)], atol=atol, dtype=dtype)
    notes = "\n".join(map(str, Model(path, short).compilation(g2f).notes))
    assert f"'x' from f32 to {short}" in notes
    assert f"'a' is stored as {short}" in notes
    assert f"to {short}, at compile time" in notes


@pytest.mark.parametrize(("w", "b", "op"), [(7e4, 1.0, "MatMul"), (1.0, -1e5, "Add")])
def test_a_constant_beyond_fp16_names_its_layer(tmp_path, g2f, w, b, op):
    path = save(tmp_path, DENSE, w=np.full((8, 8), w, np.float32), b=b)
    with pytest.raises(InputError, match=rf"\({op}\): the value .* overflows fp16.*--dtype bf16"):
        tilewright.compile(path, g2f)
    assert_agrees(path, g2f, [np.abs(normal(4, 8))], rtol=1e-2, dtype="bf16")


def test_a_mask_is_saturated(tmp_path, g2f):
    path = save(tmp_path, MASKED, w=normal(6, 6), one=1.0, lowest=np.finfo(np.float32).min)
    mask = np.array([[1, 1, 0, 1, 0, 0], [0, 0, 0, 0, 0, 1]])
    report = assert_agrees(path, g2f, [normal(2, 6, seed=1), mask], atol=2e-3)
    assert not report.outputs["y"][mask == 0].any()
    (note,) = (note for note in Model(path).compilation(g2f).notes if note.kind == "saturation")
    assert "'lowest' is saturated from -3.40282e+38 to -65504" in note.text


def test_a_large_factor_of_the_scores_is_no_mask(tmp_path, g2f):
    graph = "(float[2, 6] x) => (float[2, 6] y) { s = MatMul(x, w)\n t = Mul(s, c)\n y = Softmax(t) }"
    with pytest.raises(InputError, match="overflows fp16"):
        tilewright.compile(save(tmp_path, graph, w=normal(6, 6), c=-1e6), g2f)


def test_squares_do_not_overflow(tmp_path, g2f):
    graph = "(float[1, 4] x) => (float[1, 1] y) { h = MatMul(x, w)\n s = Mul(h, h)\n y = ReduceMean(s) }"
    path = save(tmp_path, graph, w=np.eye(4, dtype=np.float32))
    assert_agrees(path, g2f, [np.float32([[1000, -2000, 300, 4]])])


@pytest.mark.parametrize("body", ["y = Relu(x)", "y = Sin(x)", "y = MatMul(x, x)"])
def test_floats_need_g2f(tmp_path, g2, body):
    with pytest.raises(InputError, match=r"g2 has no floats\n.*--arch g2f"):
        tilewright.compile(save(tmp_path, f"(float[2, 2] x) => (float[2, 2] y) {{ {body} }}"), g2)


def test_integers_need_no_floats(tmp_path, g1):
    path = save(tmp_path, "(int32[9] x, int32[9] d) => (int32[9] y) { q = Div(x, d)\n y = Abs(q) }")
    assert_agrees(path, g1, [np.arange(-40, 41, 10, np.int32), np.int32([3, -7, 1] * 3)])


def test_an_embedding_runs_on_the_accelerator(look_up, g2f):
    inputs = [np.array([[0, 39, -1, -40, 7]]), np.array([[1, 1, 1, 1, 0]])]
    report = assert_agrees(look_up, g2f, inputs)
    assert [layer.op for layer in report.layers if layer.on_host] == ["Narrow", "Narrow", "Widen"]
    assert_agrees(look_up, g2f, inputs, on="pto")


@pytest.mark.parametrize("index", [40, -41, 2**31 - 1, -(2**31)])
def test_an_index_outside_its_table_stops_the_run(look_up, g2f, index):
    report = tilewright.run(look_up, g2f, inputs=[np.full((1, 5), index), np.ones((1, 5), np.int64)])
    assert "layer 'rows' (Gather) has an index outside its table of 40 entries" in str(report.fault)


def test_int64_values_must_fit_32_bits(look_up, tmp_path, g2f):
    with pytest.raises(InputError, match="input 'ids' holds 4294967296"):
        tilewright.run(look_up, g2f, inputs=[np.full((1, 5), 2**32), np.ones((1, 5), np.int64)])
    path = save(tmp_path, "(int64[1] x) => (int64[1] y) { y = Mul(x, x) }")
    assert_agrees(path, g2f, [np.array([-46000])])
    assert "does not fit" in str(tilewright.run(path, g2f, inputs=[np.array([70000])]).fault)


def test_random_inputs_suit_the_model_even_as_a_binary(look_up, g2f):
    program = twx.loads(twx.dumps(tilewright.compile(look_up, g2f)), g2f, "model.twx")
    assert [tensor.span for tensor in program.inputs] == [(0, 39), (0, 1)]
    assert not any(tilewright.run(program, g2f, seed=seed).fault for seed in range(3))


def test_the_host_runs_other_standard_operators(tmp_path, g2f):
    graph = """(float[3, 7] x) => (float[3, 2] y, int64[3, 2] at) {
        a = Relu(x)
        s = Atan(a)
        h = Hardmax(s)
        m = Add(s, h)
        top, at = TopK(m, k)
        y = Neg(top)
    }"""
    path = save(tmp_path, graph, k=[2])
    assert_agrees(path, g2f, [np.abs(normal(3, 7))], host=("Atan", "Hardmax"))
    with pytest.raises(InputError, match=r"(?s)\(Atan\).*\(Hardmax\).*--no-host"):
        tilewright.compile(path, g2f, allow_host=False)


def test_outputs_that_nothing_computes(tmp_path, g2f):
    graph = """(float[2, 3] x, int64[2] n) => (float[2, 3] x, float[2, 3] same, float[6] flat, float[2] c,
        int64[2] size, int64[2] m) {
        same = Identity(x)
        flat = Reshape(x, all)
        c = Neg(w)
        size = Shape(x)
        m = Identity(n)
    }"""
    path, inputs = save(tmp_path, graph, all=[6], w=[1.0, 2.0]), [normal(2, 3), np.array([4, 5])]
    program = twx.loads(twx.dumps(tilewright.compile(path, g2f)), g2f, "model.twx")
    outputs = tilewright.run(program, g2f, inputs=inputs).outputs
    for got, wanted in zip(outputs.values(), expected(path, inputs), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_the_command_line(look_up, tmp_path, capsys):
    def call(*arguments):
        assert main([*map(str, arguments), "--arch", "g2f"]) == 0
        return capsys.readouterr().out

    assert "to bf16" in call("compile", look_up, "--dtype", "bf16", "--report")
    assert len(json.loads(call("run", look_up, "--json"))["host_ops"]) > 0
    inputs = {"ids": np.array([[3, 1, 4, 1, 5]]), "mask": np.array([[1, 0, 1, 1, 1]])}
    np.savez(tmp_path / "in.npz", **inputs)
    for stage in ("tensor", "tile"):
        call("compile", look_up, "--emit", stage, "-o", tmp_path / "model.pto")
        call("run", tmp_path / "model.pto", "--input", tmp_path / "in.npz", "-o", tmp_path / "out.npz")
        np.testing.assert_array_equal(
            np.load(tmp_path / "out.npz")["y"], expected(look_up, inputs.values())[0]
        )


@pytest.mark.parametrize("lowest", [-np.inf, -1e9])
def test_a_causal_mask_by_selection(tmp_path, g2f, lowest):
    graph = """(float[2, 9, 4] q, float[2, 4, 9] k, float[2, 9, 4] v) => (float[2, 9, 4] y) {
        scores = MatMul(q, k)
        seen = Where(earlier, scores, lowest)
        shares = Softmax(seen)
        same = Identity(shares)
        y = MatMul(same, v)
    }"""
    path = save(tmp_path, graph, earlier=np.tri(9, dtype=bool), lowest=lowest)
    inputs = [normal(2, 9, 4), normal(2, 4, 9, seed=1), normal(2, 9, 4, seed=2)]
    for on in ("golden", "pto"):
        report = assert_agrees(path, g2f, inputs, atol=5e-3, on=on)
    assert "Identity" not in [layer.op for layer in report.layers]
