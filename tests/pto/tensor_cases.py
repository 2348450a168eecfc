"""A use of a tensor operation, and what the cases of every type are built with."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tests.support.pto_checks import program
from tilewright.isa.dtypes import dtype_name


@dataclass
class Case:
    """`text` computes `%r` from `%0`, `%1`... `expected` is left out where only a tolerance can be stated."""

    text: str
    inputs: list
    expected: Callable | None = None
    layout: str = "row"


def combined(cases):
    """One program for all the cases, and its inputs."""
    parameters, lines = [], []
    for number, case in enumerate(cases):
        for index, array in enumerate(case.inputs):
            layout = case.layout if index == 0 else "row"
            kind = f"tensor<{dtype_name(array.dtype)}{list(array.shape)}, layout={layout}>"
            parameters.append(f"%c{number}_{index}: {kind}")
        lines.append(case.text.replace("%", f"%c{number}_"))
    lines.append("return " + ", ".join(f"%c{number}_r" for number in range(len(cases))))
    return program(", ".join(parameters), "\n".join(lines)), *(x for case in cases for x in case.inputs)


def in_layout(image, layout):
    return image.transpose(0, 3, 1, 2).copy() if layout == "nchw" else image


def over_windows(x, kernel, stride, padding, dilation, fold):
    """`fold` gets one window's pixels that lie within the image, by tap."""

    def positions(axis):
        room = x.shape[1 + axis] + padding[axis] + padding[axis + 2] - (kernel[axis] - 1) * dilation[axis]
        return range(-padding[axis], room - padding[axis], stride[axis])

    def window(image, top, left):
        places = {(i, j): (top + i * dilation[0], left + j * dilation[1]) for i, j in np.ndindex(*kernel)}
        return {
            tap: image[y, at]
            for tap, (y, at) in places.items()
            if 0 <= y < len(image) and 0 <= at < x.shape[2]
        }

    return [[[fold(window(image, y, at)) for at in positions(1)] for y in positions(0)] for image in x]


def force_lowering(monkeypatch, kind):
    """Makes the cost model take a lowering of that kind wherever there is one."""
    from tilewright.compiler.frontends.pto import candidates as cost

    def costs(e, op, operands, candidates):
        return {name: int(not name.startswith(kind)) for name in candidates}

    monkeypatch.setattr(cost, "estimates", costs)
    monkeypatch.setattr(
        "tilewright.sources.variant_cache.remembered", lambda machine, key, compile_it: compile_it()
    )
