"""The tutorial's programs, and a Python kernel whose course depends on its data, on the RTL."""

import runpy

import numpy as np
import pytest

import tilewright
from tests.doc_pages import run_python
from tests.support.paths import PTO_EXAMPLES

KERNELS = runpy.run_path(str(PTO_EXAMPLES / "kernels.py"))


@pytest.mark.parametrize(
    ("name", "dims"),
    [
        pytest.param("vector_add", {"N": 37}, marks=pytest.mark.full),
        pytest.param("gemm", {"M": 7, "K": 13, "N": 5}, marks=pytest.mark.full),
        pytest.param("gemm_tiles", {"M": 65, "K": 67, "N": 3}, marks=pytest.mark.full),
        ("conv_relu", {"H": 4, "W": 3, "C": 3, "F": 5}),
    ],
)
def test_twins_agree(tiny, name, dims):
    verification = KERNELS[name].verify(machine=tiny, dims=dims, allow_host=False)
    assert verification.match, verification.mismatch
    text = tilewright.run(PTO_EXAMPLES / f"{name}.pto", tiny, on="verilator", dims=dims)
    np.testing.assert_array_equal(*text.outputs.values(), *verification.report.outputs.values(), strict=True)


@pytest.mark.full
@pytest.mark.parametrize(
    "options", [{"on": "verilator"}, {"on": "icarus"}, {"on": "board", "port": "sim"}], ids=str
)
def test_a_course_that_depends_on_data(tiny, options):
    a = np.array([[1, 2], [-4, 5], [7, 8]], np.int32)
    total, count = run_python("python-kernels.md")["positive_rows"](a, machine=tiny, **options)
    assert (total.tolist(), count.tolist()) == ([[8, 10]], [2])
