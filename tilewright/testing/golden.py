"""The golden model, for a cocotb test."""

import json
import os
from collections.abc import Mapping
from functools import cache
from typing import Any

import numpy as np

import tilewright
from tilewright.isa.asm.assembler import assemble
from tilewright.isa.dtypes import DTYPES, Array
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine

#: How a bench tells the simulator's process which machine is meant.
VARIABLE = "TILEWRIGHT_BENCH"
_CHUNK = 256


@cache
def machine() -> Machine:
    """That of the bench which started this simulation, or else the default one."""
    return tilewright.load_machine(**json.loads(os.environ.get(VARIABLE, "{}")))


def outputs(source: Any, inputs: Any = None, **options: Any) -> Mapping[str, Array]:
    """What a model or a program gives. The arguments are those of `tilewright.run`."""
    report = tilewright.run(source, machine(), inputs=inputs, **options)
    if report.fault:
        raise InputError(f"the golden model ends in a {report.fault}")
    return report.outputs


def lane(instruction: str, a: Array, b: Array | None = None, **fields: int | str) -> Array:
    """What an element-wise vector instruction makes of each element of `a` and `b`.

    The operands' types are those of the arrays, and so is `d_type` unless it is among the `fields`.
    """
    operands = {"a": np.asarray(a)} | ({} if b is None else {"b": np.asarray(b)})
    types = {f"{name}_type": _type_of(array) for name, array in operands.items()}
    given = {**types, "d_type": types["a_type"], **fields}
    if given["d_type"] not in DTYPES:
        raise InputError(f"there is no type {given['d_type']}")
    arrays = np.broadcast_arrays(*operands.values())
    flat = [array.ravel() for array in arrays]
    parts = [
        _lane_run(instruction, dict(zip(operands, (x[at : at + _CHUNK] for x in flat), strict=True)), given)
        for at in range(0, arrays[0].size, _CHUNK)
    ]
    return np.concatenate([np.empty(0, DTYPES[str(given["d_type"])]), *parts]).reshape(arrays[0].shape)


def _lane_run(instruction: str, operands: Mapping[str, Array], fields: Mapping[str, int | str]) -> Array:
    count, places = len(operands["a"]), {"d": 0} | {x: 4 * _CHUNK * (i + 1) for i, x in enumerate(operands)}
    lines = [f".input {x} {_type_of(array)}[{count}]" for x, array in operands.items()]
    lines.append(f".output d {fields['d_type']}[{count}]")
    lines += [
        f"load segment={x} offset=0 sram={places[x]} size={array.nbytes}" for x, array in operands.items()
    ]
    lines[-1] += " signal=vector"
    words = " ".join(f"{name}={value}" for name, value in {**places, "n0": count, **fields}.items())
    lines.append(f"{instruction} {words} wait=load signal=store")
    size = count * DTYPES[str(fields["d_type"])].itemsize
    lines += [f"store segment=d offset=0 sram=0 size={size} wait=vector", machine().halt.name]
    return outputs(assemble(machine(), "\n".join(lines)), list(operands.values()))["d"]


def _type_of(array: Array) -> str:
    for name, dtype in DTYPES.items():
        if dtype == array.dtype and dtype.itemsize <= 4:
            return name
    raise InputError(f"a lane takes no {array.dtype}; give the array a type such as int8")
