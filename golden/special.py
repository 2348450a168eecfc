"""The special functions, as the specification's instructions compute them."""

from functools import cache

from tilewright.golden.floats import from_bits, to_bits
from tilewright.golden.lanes import evaluate_lanes
from tilewright.isa.dtypes import Array
from tilewright.isa.machine import Machine
from tilewright.isa.spec.loader import load_machine


def special(name: str, x: Array) -> Array:
    """The primitive `name`, such as `fexp`, from f32 to f32."""
    machine = _float_machine()
    lane, f32 = machine.selection[f"tw.{name}"].lane, machine.enums["ftype"]["f32"]
    assert lane is not None
    return from_bits(evaluate_lanes(machine, lane, {"a": to_bits(x), "a_type": f32, "d_type": f32}))


@cache
def _float_machine() -> Machine:
    return load_machine(settings=["float=true"])
