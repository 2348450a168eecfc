"""Shorthands for registers and selection. Data registers have no reset, which saves its wiring."""

from collections.abc import Iterable
from functools import reduce
from operator import or_

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.hdl import ShapeLike, ValueLike


def named(m: Module, value: ValueLike, name: str, shape: ShapeLike | None = None) -> Signal:
    """A wire, cut or extended to `shape`. Amaranth copies an unnamed expression for each use."""
    wire = Signal(value.shape() if shape is None else shape, name=name)
    m.d.comb += wire.eq(value)
    return wire


def registered(
    m: Module, value: ValueLike, name: str, shape: ShapeLike | None = None, *, enable: Value | None = None
) -> Signal:
    """A data register that takes `value`, cut or extended to `shape`, in each cycle with `enable`."""
    register = Signal(value.shape() if shape is None else shape, name=name, reset_less=True)
    if enable is not None:
        # Cutting first keeps the multiplexer as narrow as the register.
        held, new = Value.cast(register), Value.cast(value)
        value = Mux(enable, new[: len(held)] if len(new) > len(held) else new, held.as_unsigned())
    m.d.sync += register.eq(value)
    return register


def delay_line(m: Module, value: ValueLike, cycles: int, name: str, *, reset: bool = False) -> list[Value]:
    """Item k is `value` as it was k cycles ago, for k from 0 to `cycles`."""
    taps = [value]
    for age in range(1, cycles + 1):
        taps.append(Signal(value.shape(), name=f"{name}_{age}", reset_less=not reset))
        m.d.sync += taps[age].eq(taps[age - 1])
    return taps


def any_of(values: Iterable[Value]) -> Value:
    """The bitwise or."""
    terms = list(values)
    return reduce(or_, terms) if terms else Const(0)


def one_hot_select(choices: Iterable[tuple[Value, ValueLike]]) -> Value:
    """The value whose condition holds, or zero. At most one may hold."""
    return any_of(Mux(condition, value, 0) for condition, value in choices)


def pick(items: Iterable[Value], index: Value) -> Value:
    """`items[index]`, as a tree of multiplexers. An index beyond the end gives some item."""
    level = list(items)
    for bit in index:
        pairs = [level[i : i + 2] for i in range(0, len(level), 2)]
        level = [Mux(bit, pair[1], pair[0]) if len(pair) == 2 else pair[0] for pair in pairs]
    return level[0]


def low_mask(count: Value, width: int) -> Value:
    """Bit i is set if i < `count`, which may be negative or beyond `width`."""
    bits = (width - 1).bit_length()
    signed = count.shape().signed
    magnitude = count[:-1] if signed else count
    ones = Const((1 << width) - 1, width)
    mask = Mux(magnitude[bits:].any(), ones, ~(ones << magnitude[:bits])[:width])
    return Mux(count[-1], 0, mask) if signed else mask


def rotated(
    m: Module, value: Value, amount: Value, name: str, *, unit: int, coarse_first: bool = False
) -> Value:
    """Rotates left by `amount` times `unit` bits, or right if `unit` is negative.

    With `coarse_first`, a user of only the low bits leaves more of the multiplexers unbuilt.
    """
    for power, bit in list(enumerate(amount))[:: -1 if coarse_first else 1]:
        value = named(m, Mux(bit, value.rotate_left(unit << power), value), f"{name}_{power}")
    return value


def shifted_up(value: Value, bits: int) -> Value:
    """`value << bits` as unsigned wiring."""
    return Cat(Const(0, bits), value)
