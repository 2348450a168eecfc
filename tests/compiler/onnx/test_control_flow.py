"""If, Loop and Scan on the accelerator, against ONNX Runtime."""

import numpy as np
import pytest

import tilewright
from tests.support.calls import assert_calls_agree
from tests.support.onnx_text import assert_agrees, normal, save

IF = """(bool flag, float[2,3] x) => (float[2,3] y) {
    t = Transpose(x)
    y = If(flag) <then_branch = a() => (float[2,3] p) { p = Relu(x) },
                  else_branch = b() => (float[2,3] q) { n = Neg(t) q = Transpose(n) }> }"""
LOOP = """(int64 count, float[4] x) => (float[4] y, float[4] z) {{
    y, z = Loop({limits}, x, x) <body = step(int64 i, bool on, float[4] a, float[4] b) => (more, b, c) {{
        s = Cast<to=1>(i) t = Add(a, s) c = Add(t, x) {condition} }}> }}"""
BELOW = "total = ReduceSum<keepdims=0>(c) more = Less(total, limit)"


@pytest.mark.parametrize("flag", [True, False])
def test_a_conditional(tmp_path, g2f, flag):
    assert_agrees(save(tmp_path, IF), g2f, [np.array(flag), normal(2, 3)], allow_host=False)


@pytest.mark.parametrize("count", [0, 1, 5, -1])
@pytest.mark.parametrize(
    "limits, condition",
    [('count, ""', "more = Identity(on)"), ("count, yes", BELOW), ('"", yes', BELOW), ("three, yes", BELOW)],
)
def test_a_loop(tmp_path, g2f, limits, condition, count):
    text = LOOP.format(limits=limits, condition=condition)
    path = save(tmp_path, text, yes=np.array(True), limit=20.0, three=np.int64(3))
    assert_agrees(path, g2f, [np.array(count), np.abs(normal(4))], allow_host=False)


STACKING = """(float[5,4] x) => (y, rows) {{
    y, rows = Loop(five, yes, zeros) <body = step(int64 i, bool on, float[4] a) => (more, b, row) {{
        next = Gather(x, i) b = Add(a, next) row = Mul(b, b) {} }}> }}"""


def stacking(folder, condition):
    constants = {"five": np.int64(5), "yes": np.array(True), "zeros": np.zeros(4, "f4"), "limit": 20.0}
    return save(folder, STACKING.format(condition), **constants)


@pytest.mark.parametrize("condition", ["more = Identity(on)", "more = Less(i, five)"])
def test_a_loop_stacks_its_scan_outputs(tmp_path, g2f, condition):
    assert_agrees(stacking(tmp_path, condition), g2f, [normal(5, 4)])


def test_a_loop_that_leaves_its_scan_outputs_short_faults(tmp_path, g2f):
    path = stacking(tmp_path, BELOW.replace("(c)", "(b)"))
    assert "before its scan outputs are full" in str(
        tilewright.run(path, g2f, inputs=[np.full((5, 4), 3, "f4")]).fault
    )


@pytest.mark.parametrize(
    "attributes",
    [
        "",
        ", scan_input_axes=[1, -1], scan_output_axes=[1]",
        ", scan_input_directions=[1, 0], scan_output_directions=[1]",
    ],
)
def test_a_scan(tmp_path, g2f, attributes):
    text = f"""(float[4] first, float[4,4] u, float[4,4] v) => (last, rows) {{
        last, rows = Scan(first, u, v) <num_scan_inputs=2{attributes},
            body = step(float[4] s, float[4] a, float[4] b) => (t, row) {{
                p = Mul(s, a) t = Add(p, b) row = Neg(t) }}> }}"""
    assert_agrees(save(tmp_path, text), g2f, [normal(4), normal(4, 4, seed=1), normal(4, 4, seed=2)])


def test_a_loop_of_products_counts_their_macs_and_nests(tmp_path, g2f):
    text = """(float[2,8] x) => (y) {
        y = Loop(three, yes, x) <body = outer(int64 i, bool on, float[2,8] a) => (on, c) {
            c = Loop(three, yes, a) <body = inner(int64 j, bool go, float[2,8] b) => (go, e) {
                d = MatMul(b, w) e = Tanh(d) }> }> }"""
    path = save(tmp_path, text, three=np.int64(3), yes=np.array(True), w=normal(8, 8) / 3)
    assert sum(layer.macs for layer in assert_calls_agree(path, g2f).layers) == 9 * 2 * 8 * 8


def test_a_branch_for_other_shapes_is_a_fault_only_if_it_is_taken(tmp_path, g2f):
    text = """(int64 rate, float[2,3] x) => (y) { flag = Equal(rate, usual)
        y = If(flag) <then_branch = a() => (p) { p = Relu(x) },
                      else_branch = b() => (q) { q = MatMul(x, x) }> }"""
    path = save(tmp_path, text, usual=np.int64(16000))
    assert not tilewright.run(path, g2f).fault
    assert "else_branch" in str(tilewright.run(path, g2f, inputs=[np.array(8000), normal(2, 3)]).fault)


@pytest.mark.parametrize(
    "text, problem",
    [
        (IF.replace("q = Transpose(n)", "q = Identity(n)").replace("float[2,3] q", "q"), "must be fixed"),
        (IF.replace("Relu", "Atan"), "needs the host"),
        (STACKING.format("more = Identity(on)").replace("Loop(five", 'Loop(""'), "constant count"),
        (
            STACKING.format("more = Identity(on)").replace("Add(a, next)", "Concat<axis=0>(a, next)"),
            "must be fixed",
        ),
    ],
)
def test_what_cannot_run_is_named(tmp_path, g2f, text, problem):
    with pytest.raises(tilewright.InputError, match=problem):
        tilewright.compile(
            save(tmp_path, text, five=np.int64(5), yes=np.array(True), zeros=np.zeros(4, "f4")), g2f
        )
