"""Run-time scalars, kept as sums of multiples so that most of their arithmetic folds."""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

LOWEST, HIGHEST = -(1 << 31), (1 << 31) - 1

FUNCTIONS: Mapping[str, Callable[[int, int], int]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.floordiv,
    "%": operator.mod,
    "min": min,
    "max": max,
    "<": lambda a, b: int(a < b),
}


@dataclass(frozen=True)
class Atom:
    """A loop's `counter`, the only element of the int32 tensor `name` (a `value`), or one of `FUNCTIONS`."""

    kind: str
    low: int
    high: int
    name: str = ""
    arguments: tuple["Number", ...] = ()
    #: How many atoms it holds, itself included.
    size: int = field(default=1, compare=False)


@dataclass(frozen=True)
class Scalar:
    """`constant` plus each atom times its factor, wrapped to 32 bits."""

    constant: int
    terms: tuple[tuple[Atom, int], ...]

    @classmethod
    def of(cls, atom: Atom) -> "Scalar":
        return cls(0, ((atom, 1),))

    @cached_property
    def bounds(self) -> tuple[int, int]:
        ends = [sorted((atom.low * factor, atom.high * factor)) for atom, factor in self.terms]
        low, high = (self.constant + sum(pair[end] for pair in ends) for end in (0, 1))
        return (low, high) if low >= LOWEST and high <= HIGHEST else (LOWEST, HIGHEST)

    @property
    def size(self) -> int:
        return sum(atom.size for atom, _ in self.terms)

    def leaves(self) -> Iterator[Atom]:
        """The counters and values that it depends on."""
        for atom, _ in self.terms:
            if not atom.arguments:
                yield atom
            for argument in atom.arguments:
                yield from argument.leaves() if isinstance(argument, Scalar) else ()


Number = int | Scalar
Terms = tuple[tuple[Atom, int], ...]


def wrap(value: int) -> int:
    return (value - LOWEST) % (1 << 32) + LOWEST


def bounds(number: Number) -> tuple[int, int]:
    return number.bounds if isinstance(number, Scalar) else (number, number)


def evaluate(number: Number, leaf: Callable[[Atom], int]) -> int:
    """Raises `ZeroDivisionError`."""
    if not isinstance(number, Scalar):
        return number

    def value(atom: Atom) -> int:
        if not atom.arguments:
            return leaf(atom)
        a, b = (wrap(evaluate(argument, leaf)) for argument in atom.arguments)
        return wrap(FUNCTIONS[atom.kind](a, b))

    return wrap(number.constant + sum(value(atom) * factor for atom, factor in number.terms))


def known(number: Number, counters: Mapping[str, int]) -> int | None:
    """Its value for those counters, unless it depends on data or divides by zero."""
    try:
        return evaluate(number, lambda atom: counters[atom.name])
    except (KeyError, ZeroDivisionError):
        return None


def substitute(number: Number, leaf: Callable[[Atom], Number]) -> Number:
    """With each counter and value replaced. Raises `ZeroDivisionError` if a divisor becomes zero."""
    if not isinstance(number, Scalar):
        return number

    def replaced(atom: Atom) -> Number:
        if not atom.arguments:
            return leaf(atom)
        return combine(atom.kind, *(substitute(argument, leaf) for argument in atom.arguments))

    total = weighted_sum((number.constant, 1), *((replaced(atom), factor) for atom, factor in number.terms))
    return total if isinstance(total, Scalar) else wrap(total)


def split(number: Number) -> tuple[int, Terms]:
    """Its constant part and the rest."""
    return (number.constant, number.terms) if isinstance(number, Scalar) else (number, ())


def names_in(attribute: object) -> set[str]:
    """The counters and values that a scalar, or a tuple that holds scalars, depends on."""
    if isinstance(attribute, tuple):
        return {name for item in attribute for name in names_in(item)}
    return {atom.name for atom in attribute.leaves()} if isinstance(attribute, Scalar) else set()


def weighted_sum(*parts: tuple[Number, int]) -> Number:
    """Of numbers, each with its factor."""
    constant, terms = 0, dict[Atom, int]()
    for number, weight in parts:
        if isinstance(number, Scalar):
            constant += number.constant * weight
            for atom, factor in number.terms:
                terms[atom] = terms.get(atom, 0) + factor * weight
        else:
            constant += number * weight
    kept = tuple((atom, wrap(factor)) for atom, factor in terms.items() if wrap(factor))
    return Scalar(wrap(constant), kept) if kept else constant


def combine(function: str, a: Number, b: Number) -> Number:
    """Any infix operator, `min`, `max` or `ceil_div`. Raises `ZeroDivisionError` for a known zero."""
    match function:
        case "+" | "-":
            return weighted_sum((a, 1), (b, 1 if function == "+" else -1))
        case ">":
            return combine("<", b, a)
        case "<=" | ">=":
            return combine("-", 1, combine(">" if function == "<=" else "<", a, b))
        case "!=":
            return combine("+", combine("<", a, b), combine("<", b, a))
        case "==":
            return combine("-", 1, combine("!=", a, b))
        case "and" | "or":
            return combine("min" if function == "and" else "max", truth(a), truth(b))
        case "ceil_div":
            return combine("-", 0, combine("/", combine("-", 0, a), b))
    if not isinstance(a, Scalar) and not isinstance(b, Scalar):
        return FUNCTIONS[function](a, b)
    if function == "*" and not isinstance(a, Scalar):
        return weighted_sum((b, a))
    if function == "*" and not isinstance(b, Scalar):
        return weighted_sum((a, b))
    a, b = (number if isinstance(number, Scalar) else wrap(number) for number in (a, b))
    return _ordering(function, a, b) if function in ("min", "max", "<") else _product(function, a, b)


def truth(number: Number) -> Number:
    low, high = bounds(number)
    return number if low >= 0 and high <= 1 else combine("!=", number, 0)


def _atom(function: str, a: Number, b: Number, low: int, high: int) -> Number:
    if low < LOWEST or high > HIGHEST:
        low, high = LOWEST, HIGHEST
    size = 1 + sum(number.size for number in (a, b) if isinstance(number, Scalar))
    return low if low == high else Scalar.of(Atom(function, low, high, arguments=(a, b), size=size))


def _ordering(function: str, a: Number, b: Number) -> Number:
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    low, high = a_low - b_high, a_high - b_low
    # Terms that both share cancel, unless one of the two may have wrapped.
    if low > LOWEST and high < HIGHEST:
        tighter = bounds(combine("-", a, b))
        low, high = max(low, tighter[0]), min(high, tighter[1])
    if function == "<":
        return _atom("<", a, b, int(high < 0), int(low < 0))
    if high <= 0 or low >= 0:
        return a if (high <= 0) == (function == "min") else b
    choose = FUNCTIONS[function]
    return _atom(function, a, b, choose(a_low, b_low), choose(a_high, b_high))


def _product(function: str, a: Number, b: Number) -> Number:
    (a_low, a_high), (b_low, b_high) = bounds(a), bounds(b)
    if function == "*" or (function == "/" and b_low > 0):
        may_divide = function == "/" and a_low > LOWEST
        if may_divide and isinstance(a, Scalar) and isinstance(b, int) and not any(f % b for _, f in a.terms):
            return Scalar(a.constant // b, tuple((atom, factor // b) for atom, factor in a.terms))
        corners = [FUNCTIONS[function](x, y) for x in (a_low, a_high) for y in (b_low, b_high)]
        return _atom(function, a, b, min(corners), max(corners))
    if b == 0:
        raise ZeroDivisionError
    return _atom(function, a, b, *((0, b_high - 1) if function == "%" and b_low > 0 else (LOWEST, HIGHEST)))
