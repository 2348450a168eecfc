"""What the back end's tests share."""

from functools import partial

import numpy as np

from tilewright.compiler.pipeline import compile_function
from tilewright.golden.machine.run import run_golden
from tilewright.golden.pto.interpreter import interpret
from tilewright.isa.binary import encoding
from tilewright.runtime.steps import execute
from tilewright.verification.fuzz.networks.builder import random_array


def assert_compiles_right(function, machine, options=None):
    """The golden model must give what the PTO interpreter does. Returns the program."""
    rng = np.random.default_rng(0)
    inputs = [random_array(rng, value.shape, value.dtype) for value in function.inputs]
    program = compile_function(function, machine, options).program
    execution = execute(machine, program, inputs, partial(run_golden, machine, trace=False))
    assert not execution.faulted
    expected = interpret(function, inputs)
    for value, actual in zip(function.outputs, execution.outputs.values(), strict=True):
        np.testing.assert_array_equal(actual, expected[value.name], strict=True)
    return program


def instructions(machine, program):
    return [encoding.decode(machine, step.code, pc) for step in program.steps for pc in step.origins]
