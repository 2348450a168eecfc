"""A specification without an instruction: the compiler spells the operation out, or names what it lacks."""

import numpy as np
import pytest
import yaml

from tests.compiler.checks import assert_compiles_right
from tilewright.compiler.pipeline import compile_function
from tilewright.isa.binary.program import Layer
from tilewright.isa.errors import InputError
from tilewright.isa.pto.builder import Builder
from tilewright.isa.spec.loader import DEFAULT_SPEC, load_machine
from tilewright.verification.fuzz.networks.builder import random_array

ENDING = {"multiplier": 1500000000, "rounding": "double", "zero": 1, "low": -128, "high": 127}
ZEROS = {"a_zero": 5, "b_zero": -9}


@pytest.fixture(scope="module")
def function():
    builder = Builder()
    x, y = builder.input((1, 5, 6, 7), "i8"), builder.input((1, 1, 6, 7), "i8")
    outputs = []
    for b in (y, -100):
        outputs += [builder.elementwise(name, x, b) for name in ("sub", "min")]
        outputs.append(builder.elementwise("qmul", x, b, shift=37, **ZEROS, **ENDING))
        for negate in (0, 1):
            second = {"b_multiplier": 1900000000, "b_shift": 33, "a_negate": negate, "b_negate": 1 - negate}
            outputs.append(builder.elementwise("qadd", x, b, shift=50, **second, **ZEROS, **ENDING))
    operands = {"x": x, "w": builder.constant(random_array(np.random.default_rng(0), (3, 3, 1, 7), "i8"))}
    geometry = {"stride": (1, 1), "dilation": (1, 1), "padding": (1, 1, 1, 1), "groups": 7}
    outputs.append(
        builder.emit("qconv2d", x.shape, "i8", operands, x_zero=0, w_zero=0, shift=39, **geometry, **ENDING)
    )
    return builder.finish(outputs, layers=[Layer("only", "TEST")])


def machine_without(tmp_path, names):
    spec = yaml.safe_load(DEFAULT_SPEC.read_text())
    for name in names:
        del spec["instructions"][name]
    (tmp_path / "spec.yaml").write_text(yaml.safe_dump(spec, sort_keys=False))
    return load_machine(spec=tmp_path / "spec.yaml")


@pytest.mark.parametrize(
    "names", ["vqadd", "vqmul", "vsub", "vmin", "dwconv", "vqadd vqmul vsub vmin dwconv"]
)
def test_expansion(tmp_path, function, names):
    assert_compiles_right(function, machine_without(tmp_path, names.split()))


@pytest.mark.parametrize(
    "names, missing",
    [
        ("conv", r"tw\.conv2d \(for layer 0, TEST\)"),
        ("vmin vmax vqmul vmul", "TMAX .*TMUL "),
        ("store", "TSTORE"),
    ],
)
def test_refusal(tmp_path, function, names, missing):
    with pytest.raises(InputError, match=f"no instruction of the specification implements {missing}"):
        compile_function(function, machine_without(tmp_path, names.split()))
