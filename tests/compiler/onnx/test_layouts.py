"""Every operator must give the same result whichever way its input's axes lie."""

import random

import numpy as np
import pytest

import tilewright
from tests.support.onnx_text import assert_agrees, normal, save

SHAPE = (2, 4, 6, 3)
CONSTANTS = {
    "row": normal(6, 1, seed=2),
    "half": 0.5,
    "two": [2],
    "one": np.int64(1),
    "pair": [1, -1],
    "picks": [[3, 0], [1, 1]],
    "mixed": [3, 0, 0, 2],
    "starts": [-1, 1],
    "ends": [-100, 100],
    "steps": [-2, 1],
    "pads": [0, 1, -1, 2, 1, 0, 2, 1],
    "repeats": [1, 2, 1, 3],
    "scales": [1.0, 1.0, 1.5, 2.0],
    "wider": [3, 2, 4, 6, 3],
    "merged": [2, 4, 18],
    "split": [2, 2, 2, 1, 2, 3, 3],
    "mingled": [3, 8, 6],
}
BODIES = [
    "y = Sub(row, t)",
    "y = Mul(t, u)",
    "c = Greater(t, u)\n y = Where(c, t, half)",
    "a = Abs(t)\n y = Pow(a, u)",
    "y = PRelu(t, row)",
    "y = ReduceSum <keepdims = 0> (t, pair)",
    "y = ReduceLogSumExp(t, two)",
    "a = ArgMin <axis = 2, keepdims = 0> (t)\n y = Cast <to = 1> (a)",
    "y = CumSum <reverse = 1> (t, one)",
    "y = Reshape(t, merged)",
    "y = Reshape(t, split)",
    "y = Reshape(t, mingled)",
    "y = Flatten <axis = 2> (t)",
    "y = Unsqueeze(t, pair)",
    "y = Transpose <perm = [1, 3, 0, 2]> (t)",
    "y = Concat <axis = 1> (t, u, t)",
    "a, y = Split <axis = 2, num_outputs = 2> (t)",
    "y = Slice(t, starts, ends, pair, steps)",
    "y = Pad(t, pads, half)",
    'y = Pad <mode = "reflect"> (t, pads)',
    'y = Pad <mode = "edge"> (t, pads)',
    'y = Pad <mode = "wrap"> (t, pads)',
    "y = Tile(t, repeats)",
    "y = Expand(t, wider)",
    "y = Gather <axis = 1> (t, picks)",
    "y = Gather <axis = 2> (t, mixed)",
    "y = Gather <axis = 1> (t, one)",
    "i = ArgMax <axis = 3> (u)\n y = Gather <axis = 2> (t, i)",
    "i = ArgMax <axis = 1> (u)\n y = GatherElements <axis = 1> (t, i)",
    "y = Trilu(t, one)",
    'y = DepthToSpace <blocksize = 2, mode = "CRD"> (t)',
    "y = Resize(t, , scales)",
    'y = Resize <mode = "linear"> (t, , scales)',
]


@pytest.mark.parametrize("body", BODIES)
@pytest.mark.parametrize("seed", [0, *(pytest.param(seed, marks=pytest.mark.full) for seed in range(1, 6))])
def test_any_order(tmp_path, g2f, tiny, body, seed):
    order = random.Random(f"{seed}{body}").sample(range(4), 4)
    lying = [SHAPE[axis] for axis in order]
    graph = f"""(float{lying} x, float{list(SHAPE)} u) => (float[] y) {{
        t = Transpose <perm = {np.argsort(order).tolist()}> (x)
        {body}
    }}"""
    path = save(tmp_path, graph, **CONSTANTS)
    assert_agrees(path, tiny if seed % 2 else g2f, [normal(*lying, seed=seed), normal(*SHAPE, seed=9)])


def test_transposes_that_cancel_move_nothing(tmp_path, g2f):
    graph = """(float[1, 4, 4, 8] x) => (float[1, 16, 8] y) {
        planes = Transpose <perm = [0, 3, 1, 2]> (x)
        a = Relu(planes)
        rows = Reshape(a, shape)
        y = Transpose <perm = [0, 2, 1]> (rows)
    }"""
    plain = tilewright.run(
        save(tmp_path, "(float[1, 4, 4, 8] x) => (float[] y) { y = Relu(x) }"), g2f, on="cycle"
    )
    path = save(tmp_path, graph, shape=[1, 8, 16])
    assert_agrees(path, g2f, [normal(1, 4, 4, 8)])
    assert tilewright.run(path, g2f, on="cycle").cycles == plain.cycles


EDGES = np.float32([0, -0.0, 1e-6, -1e-6, 0.5, -0.5, 1.5, -2.5, 1, -1, 3, -3, 30, -30, 2**23 + 1, -3e9, 3e9])


@pytest.mark.parametrize(
    "op", "Floor Ceil Round Sign Abs Elu Selu Celu Softplus Softsign Mish HardSwish Sigmoid Shrink".split()
)
def test_functions_at_their_edges(tmp_path, g2f, op):
    path = save(tmp_path, f"(float[n] x) => (float[n] y) {{ y = {op}(x) }}")
    assert_agrees(path, g2f, [EDGES], atol=2e-7)


def test_powers_of_any_sign(tmp_path, g2f):
    path = save(tmp_path, "(float[n, 1] x, float[m] p) => (float[n, m] y) { y = Pow(x, p) }")
    assert_agrees(
        path, g2f, [np.float32([[-2], [-1], [0], [0.5], [1], [3]]), np.float32([-3, -2, 0, 0.5, 1, 4, 7])]
    )


def test_scalars(tmp_path, g2f):
    graph = """(float x, float[5] v) => (float y, bool b) {
        total = ReduceSum <keepdims = 0> (v)
        first = Gather(v, zero)
        a = Sum(x, total, first)
        y = ReduceMax(a)
        b = Less(y, x)
    }"""
    assert_agrees(save(tmp_path, graph, zero=np.int64(0)), g2f, [np.array(2, np.float32), normal(5)])
