"""Which banks a nest of loops visits, in order."""

from collections.abc import Iterable, Iterator, Sequence

from tilewright.isa.machine import Architecture

#: A bank, and how many steps in a row go to it.
Stay = tuple[int, int]


def bank_of(arch: Architecture, address: int) -> int:
    return address // arch.bank_bytes % arch.banks


def stays(arch: Architecture, base: int, dims: Sequence[tuple[int, int]]) -> Iterable[Stay]:
    """`dims` are `(count, stride)`, innermost first. A line counts for the bank of its first byte."""
    bank_bytes, last, steps = arch.bank_bytes, base, 1
    for count, stride in dims:
        last += (count - 1) * stride
        steps *= count
    if (bank := base // bank_bytes) == last // bank_bytes:
        return ((bank % arch.banks, steps),)
    return _across_banks(arch, base, dims)


def _across_banks(arch: Architecture, base: int, dims: Sequence[tuple[int, int]]) -> Iterator[Stay]:
    current, total = bank_of(arch, base), 0
    for bank, steps in _pieces(arch.bank_bytes, base, dims):
        if bank % arch.banks != current:
            yield current, total
            current, total = bank % arch.banks, 0
        total += steps
    yield current, total


def _pieces(bank_bytes: int, base: int, dims: Sequence[tuple[int, int]]) -> Iterator[Stay]:
    *inner, (count, stride) = dims
    reach, steps = 0, 1
    for inner_count, inner_stride in inner:
        reach += (inner_count - 1) * inner_stride
        steps *= inner_count
    while count:
        bank, offset = divmod(base, bank_bytes)
        room = bank_bytes - 1 - offset - reach
        if room < 0:
            taken = 1
            yield from _pieces(bank_bytes, base, inner)
        else:
            taken = min(count, room // stride + 1) if stride else count
            yield bank, taken * steps
        base, count = base + taken * stride, count - taken
