"""Counters and addresses for nested loops. Every list runs from the innermost loop outward."""

import operator
from collections.abc import Callable, Sequence

from amaranth import Cat, Module, Mux, Signal, Value
from amaranth.hdl import ShapeLike, ValueLike

from tilewright.hw.parts.logic import named


def loop_nest(m: Module, counts: dict[str, Value], *, step: Value) -> list[Value]:
    """Counts one iteration for each `step`, and says of each loop whether it is in its last.

    The counters wrap after the last iteration, ready for other counts.
    """
    lasts: list[Value] = []
    for name, count in counts.items():
        ordinal = Signal(len(count), init=1, name=f"{name}_ordinal")
        last = named(m, ordinal == count, f"{name}_last")
        with m.If(step & Cat(lasts).all()):
            m.d.sync += ordinal.eq(Mux(last, 1, ordinal + 1))
        lasts.append(last)
    return lasts


def strided(
    m: Module,
    name: str,
    shape: ShapeLike,
    *,
    base: ValueLike,
    strides: Sequence[ValueLike],
    lasts: Sequence[Value],
    start: Value,
    step: Value,
    add: Callable[[Value, ValueLike], Value] = operator.add,
) -> Signal:
    """`base` plus each loop's index times its stride. `start` loads the base and overrides `step`.

    The outermost loop needs no entry in `lasts`.
    """
    # Each level remembers where its current iteration began.
    origins = [Signal(shape, name=f"{name}_{level}", reset_less=True) for level in range(len(strides))]
    following = add(origins[-1], strides[-1])
    for level in reversed(range(len(strides) - 1)):
        following = Mux(lasts[level], following, add(origins[level], strides[level]))
    following = named(m, Mux(start, base, following), f"{name}_next", shape)
    for level, origin in enumerate(origins):
        with m.If(start | step & Cat(lasts[:level]).all()):
            m.d.sync += origin.eq(following)
    return origins[0]
