"""Elements of 8, 16 or 32 bits in scratchpad lines. A `size` is log2 of an element's bytes."""

from collections.abc import Callable, Sequence

from amaranth import Cat, Const, Mux, Value
from amaranth.lib import data
from amaranth.utils import exact_log2

from tilewright.hw.parts.logic import any_of, pick
from tilewright.isa.dtypes import DTYPES
from tilewright.isa.machine import Machine

SIZES = (0, 1, 2)
ELEMENT_BITS = 8 << SIZES[-1]
ELEMENT_TYPE = data.StructLayout({"size": range(len(SIZES)), "signed": 1})


def element_type(machine: Machine, code: Value) -> data.View:
    """Decodes a field of the enum `dtype`."""
    size, signed = [], []
    for name, value in machine.enums["dtype"].items():
        size.append(Mux(code == value, Const(exact_log2(DTYPES[name].itemsize), 2), 0))
        if DTYPES[name].kind == "i":
            signed.append(code == value)
    return ELEMENT_TYPE(Cat(any_of(size), any_of(signed)))


def by_size(size: Value, choice: Callable[[int], Value | int]) -> Value:
    return pick([Value.cast(choice(each)) for each in SIZES], size)


def wrap_to(value: Value, dtype: data.View) -> Value:
    """The low bits of `value` as a number of that type."""

    def extended(size: int) -> Value:
        bits = value[: 8 << size]
        return Cat(bits, bits[-1] & dtype.signed).as_signed()

    return by_size(dtype.size, extended)


def unpack(line: Value, index: int, size: Value) -> Value:
    """Element `index` of a line, in the low bits. Higher bits, and elements beyond the line, are junk."""
    padded = Cat(line, Const(0, ELEMENT_BITS))
    return by_size(size, lambda each: padded[(index << 3 + each) % len(line) :][:ELEMENT_BITS])


def pack(elements: Sequence[Value], size: Value, line_bytes: int, *, first: Value | None = None) -> Value:
    """As many elements as fit a line, from number `first` on, which is a multiple of that many."""

    def line(each: int) -> Value:
        fit = line_bytes >> each
        lines = [Cat(e[: 8 << each] for e in elements[i : i + fit]) for i in range(0, len(elements), fit)]
        return lines[0] if first is None else pick(lines, first[exact_log2(fit) :])

    return by_size(size, line)
