"""What the tests of PTO programs share."""

import numpy as np
import pytest

import tilewright
from tilewright.isa.errors import SourceError
from tilewright.isa.pto.parser import parse
from tilewright.isa.pto.printer import print_module


def program(parameters, body):
    """A function with those parameters, whose body starts on line 3."""
    return tilewright.PtoProgram(
        parse(f"pto 1\nfunc @test({parameters}) {{\n{body.strip()}\n}}\n", "test.pto")
    )


def interpret(source, *inputs, **options):
    return list(tilewright.run(source, on="pto", inputs=list(inputs) or None, **options).outputs.values())


def assert_compiles_right(source, machine, *inputs, on="golden", host=False, **options):
    """The compiled program must give the interpreter's bits. Without `inputs`, they are random."""
    expected = interpret(source, *inputs, **options)
    report = tilewright.run(source, machine, on=on, inputs=list(inputs) or None, allow_host=host, **options)
    assert report.fault is None, report.fault
    for actual, wanted in zip(report.outputs.values(), expected, strict=True):
        assert actual.dtype == wanted.dtype
        np.testing.assert_array_equal(
            *(array.view(f"u{array.itemsize}") for array in (actual, wanted)), strict=True
        )
    return report


def refusal(source, *inputs, machine=None, **options):
    """The error of interpreting, or with a `machine` of compiling. It shows its line and has a hint."""
    with pytest.raises(SourceError) as caught:
        tilewright.compile(source, machine, **options) if machine else interpret(source, *inputs, **options)
    assert "^\n  hint: " in str(caught.value)
    return caught.value


def notes(source, machine, **dims):
    return source.bind(dims).compilation(machine).notes


def reread(text):
    module = parse(text)
    assert print_module(module) == text
    return tilewright.PtoProgram(module)


def assert_gives(source, machine, inputs, expected):
    for on in ("pto", "golden"):
        report = tilewright.run(source, machine, on=on, inputs=inputs or None)
        assert report.fault is None
        assert list(report.outputs) == list(expected)
        for actual, wanted in zip(report.outputs.values(), expected.values(), strict=True):
            assert (actual.dtype, actual.shape, actual.tobytes()) == (
                wanted.dtype,
                wanted.shape,
                wanted.tobytes(),
            )
