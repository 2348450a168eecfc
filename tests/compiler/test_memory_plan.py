"""Which tensors get the scratchpad when not all can."""

import numpy as np

from tilewright.compiler.library.quantized.matrix import Arithmetic, matmul
from tilewright.compiler.options import Options
from tilewright.compiler.plan.residency import plan_memory
from tilewright.compiler.plan.stages import make_stages
from tilewright.isa.pto.builder import Builder


def test_a_tensor_that_only_waits_gives_way(g2):
    builder = Builder()
    x, w = builder.input((1, 2000, 64), "i8"), builder.constant(np.ones((1, 64, 64), np.int8))

    def layer(value):
        return matmul(builder, value, w, Arithmetic(bounds=(-128, 127), dtype="i8"))

    shortcut, hidden = layer(x), layer(x)
    function = builder.finish([builder.elementwise("add", layer(hidden), shortcut)])
    plan = plan_memory(make_stages(function, fuse=True), g2, Options())
    assert list(plan.resident) == [hidden.name]
    assert shortcut.name in plan.external
