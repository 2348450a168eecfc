import numpy as np
import pytest

import tilewright
from tests.support.paths import DIGITS
from tilewright.compiler.frontends.tflite.model import Model, Operator, Tensor
from tilewright.compiler.frontends.tflite.writer import write_model


@pytest.fixture(scope="session")
def digits(g1):
    return tilewright.profile(DIGITS, g1, what_ifs=2)


@pytest.fixture
def assembly(tmp_path):
    def write(text):
        path = tmp_path / "program.s"
        path.write_text(f".input x i8[65536]\n.output y i8[65536]\n{text}\nhalt\n")
        return path

    return write


@pytest.fixture(scope="session")
def with_host_step(tmp_path_factory):
    """Two kernels, and between them an operator of the host."""
    axis = Tensor("axis", (1,), "i32", data=np.int32([1]))
    tensors = (*(Tensor(name, (1, 64), "i32") for name in ("x", "twice", "third", "y")), axis)
    operators = (
        Operator("ADD", (0, 0), (1,)),
        Operator("REVERSE_V2", (1, 4), (2,)),
        Operator("ADD", (2, 2), (3,)),
    )
    path = tmp_path_factory.mktemp("host") / "host.tflite"
    path.write_bytes(write_model(Model(tensors, operators, (0,), (3,))))
    return path
