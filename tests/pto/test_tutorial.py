"""The code of the tutorial and of the page on Python kernels runs, and its programs are right."""

import runpy

import numpy as np
import pytest

import tilewright
from tests.doc_pages import blocks, run_python
from tests.support.paths import PTO_EXAMPLES
from tilewright.isa.pto.parser import parse

KERNELS = runpy.run_path(str(PTO_EXAMPLES / "kernels.py"))
NAMES = ("vector_add", "gemm", "gemm_tiles", "conv_relu", "attention")


def product(a, b):
    return a.astype(np.int32) @ b


def convolution(x, w, bias):
    padded = np.pad(x.astype(np.int64), ((0, 0), (1, 1), (1, 1), (0, 0)))
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))
    sums = np.einsum("nhwcij,ijcf->nhwf", windows, w) + bias
    return ((sums * 77 + 2**15) >> 16).clip(0, 127).astype(np.int8)


CASES = [
    ("vector_add", np.add, [(77,), (77,)], "ii"),
    ("gemm", product, [(13, 37), (37, 9)], "bb"),
    ("gemm_tiles", product, [(1, 1), (1, 1)], "bb"),
    ("gemm_tiles", product, [(67, 131), (131, 33)], "bb"),
    ("conv_relu", convolution, [(1, 7, 5, 6), (3, 3, 6, 9), (9,)], "bbi"),
]


@pytest.mark.parametrize(("name", "expected", "shapes", "dtypes"), CASES)
@pytest.mark.parametrize("on", ["pto", "golden"])
def test_text_and_python_agree_with_numpy(g1, name, expected, shapes, dtypes, on):
    random = np.random.default_rng(5)
    inputs = [
        random.integers(-20_000, 20_000, shape).astype(dtype)
        for shape, dtype in zip(shapes, dtypes, strict=True)
    ]
    for source in (PTO_EXAMPLES / f"{name}.pto", KERNELS[name]):
        (output,) = tilewright.run(source, g1, on=on, inputs=inputs, allow_host=False).outputs.values()
        np.testing.assert_array_equal(output, expected(*inputs), strict=True)


def test_the_tutorials_text_is_the_examples():
    shown = [parse(code) for code in blocks("tutorial.md", "pto")]
    assert shown == [tilewright.PtoProgram.read(PTO_EXAMPLES / f"{name}.pto").module for name in NAMES]


def test_the_tutorials_python_runs_and_is_the_examples():
    names = run_python("tutorial.md")
    assert [names[name].module for name in NAMES] == [KERNELS[name].module for name in NAMES]


def test_the_references_python_runs():
    kernel = run_python("python-kernels.md")["positive_rows"]
    assert parse(kernel.text) == kernel.module


def test_the_fast_kernel_is_the_example():
    (shown,) = blocks("fast-kernels.md", "pto")
    assert shown == (PTO_EXAMPLES / "blocked_gemm.pto").read_text()
