"""An ONNX model with run-time indices, a mask and a reduction, on the RTL."""

import numpy as np

import tilewright
from tests.support.onnx_text import normal, save

POOLED = """(int64[1, n] ids, int64[1, n] mask) => (float[1, 8] y, int64[1] best) {
    rows = Gather(table, ids)
    keep = Cast <to = 9> (mask)
    column = Unsqueeze(keep, last)
    kept = Where(column, rows, zero)
    planes = Transpose <perm = [0, 2, 1]> (kept)
    bent = Elu(planes)
    y = ReduceMean <keepdims = 0> (bent, last)
    best = ArgMax <axis = 1, keepdims = 0> (y)
}"""


def test_rtl_golden_model_and_runtime_agree(tmp_path, tiny):
    path = save(tmp_path, POOLED, table=normal(40, 8), last=[2], zero=0.0)
    verification = tilewright.verify(path, tiny, dims={"n": 6}, keep=tmp_path / "kept")
    assert verification.match, verification.mismatch
    assert verification.tensors_compared >= 4

    outside = [np.full((1, 6), 40), np.ones((1, 6), np.int64)]
    assert "index outside its table" in str(tilewright.run(path, tiny, on="verilator", inputs=outside).fault)
