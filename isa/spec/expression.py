"""The expression language of the specification.

Values are integers, and every node knows its range, which gives the RTL its widths and proves that int64
is enough for NumPy. A float is the 32 bits of an f32.
"""

import operator
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

MAX_SHIFT = 62
MAX_NODES = 2000
SCALER_BITS = 33
INT32 = (-(1 << 31), (1 << 31) - 1)
UINT32 = (0, (1 << 32) - 1)

#: Operations whose meaning is the same for Python integers, NumPy arrays and Amaranth values.
ARITHMETIC: Mapping[str, Callable[..., int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "shl": operator.lshift,
    "shr": operator.rshift,
}
COMPARISONS: Mapping[str, Callable[..., bool]] = {
    "eq": operator.eq,
    "ne": operator.ne,
    "lt": operator.lt,
    "le": operator.le,
    "gt": operator.gt,
    "ge": operator.ge,
}
FLOAT_ARITY = {
    "fadd": 2,
    "fmul": 2,
    "fdiv": 2,
    "fsqrt": 1,
    "fwiden": 2,
    "fnarrow": 3,
    "ffloat": 2,
    "fwhole": 2,
}
BUILTIN_ARITY = {"min": 2, "max": 2, "int32": 1, "clz": 1, "scale": 4, **FLOAT_ARITY}
# The position, range and name of each argument that is a code of an enum.
_FTYPE, _RMODE = (2, 4, "a float type"), (0, 6, "an rmode")
_CODES = {
    "fwiden": {1: _FTYPE},
    "fnarrow": {1: _FTYPE, 2: _RMODE},
    "ffloat": {1: _RMODE},
    "fwhole": {1: _RMODE},
}
# The low 64 bits of these results depend only on the low 64 bits of their operands.
_WRAP_SAFE = {"add", "sub", "mul", "and", "or", "xor", "shl", "int32", "clz"}


class ExpressionError(ValueError):
    """An expression that does not parse or is ill-typed."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message)
        self.hint = hint


@dataclass(frozen=True)
class Expr:
    """One node, whose value lies in `low..high`.

    `op` is `const`, `var`, a key of `ARITHMETIC` or `COMPARISONS`, `select(condition, yes, no)`,
    or a key of `BUILTIN_ARITY`.
    """

    op: str
    low: int
    high: int
    args: tuple["Expr", ...] = ()
    name: str = ""
    size: int = field(default=1, compare=False)

    def __hash__(self) -> int:
        return self._hash

    @cached_property
    def _hash(self) -> int:
        return hash((self.op, self.low, self.high, self.args, self.name))

    @property
    def signed_bits(self) -> int:
        """The width of the narrowest signed number that holds the range."""
        return max(max(self.high, 0).bit_length(), max(-self.low - 1, 0).bit_length()) + 1

    def walk(self) -> Iterator["Expr"]:
        """Every node, operands first."""
        for arg in self.args:
            yield from arg.walk()
        yield self

    @cached_property
    def variables(self) -> frozenset[str]:
        return frozenset([self.name] if self.op == "var" else []).union(*(arg.variables for arg in self.args))

    @cached_property
    def multiplies(self) -> bool:
        return self.op in ("mul", "scale") or any(arg.multiplies for arg in self.args)

    @cached_property
    def uses_floats(self) -> bool:
        return self.op in FLOAT_ARITY or any(arg.uses_floats for arg in self.args)


def const(value: int) -> Expr:
    return Expr("const", value, value)


def var(name: str, low: int, high: int) -> Expr:
    return Expr("var", low, high, name=name)


def apply(op: str, *args: Expr) -> Expr:
    """Builds a checked node, folding it if its value is known."""
    size = 1 + sum(arg.size for arg in args)
    if size > MAX_NODES:
        raise ExpressionError(f"the expression has more than {MAX_NODES} nodes")
    _check_operands(op, args)
    low, high = _range(op, args)
    if low == high:
        return const(low)
    return Expr(op, low, high, args, size=size)


def _check_operands(op: str, args: tuple[Expr, ...]) -> None:
    if op not in _WRAP_SAFE and any(arg.signed_bits > 64 for arg in args):
        raise ExpressionError(f"an operand of {op} may exceed 64 bits; narrow it with int32()")
    if op in ("shl", "shr", "scale"):
        amount = args[2 if op == "scale" else 1]
        if amount.low < 0 or amount.high > MAX_SHIFT:
            raise ExpressionError(
                f"a shift amount must lie in 0..{MAX_SHIFT}, but this one spans {amount.low}..{amount.high}"
            )
    if op in ("mul", "scale") and any(arg.signed_bits > SCALER_BITS for arg in args[:2]):
        raise ExpressionError(f"a factor may exceed {SCALER_BITS} bits; narrow it with int32()")
    for position, (low, high, what) in _CODES.get(op, {}).items():
        if args[position].low < low or args[position].high > high:
            raise ExpressionError(f"argument {position + 1} of {op}() must be {what}")
    if op == "ffloat" and args[0].signed_bits > 33:
        raise ExpressionError("the integer in ffloat() may exceed 33 bits; narrow it with int32()")
    if op == "scale":
        if max(map(abs, _corners("mul", *args[:2]))) > 1 << 62:
            raise ExpressionError("the product in scale() may exceed 2**62; narrow a factor with int32()")
        if args[3].low < 0 or args[3].high > 3:
            raise ExpressionError("the last argument of scale() must be a rounding mode")


def _corners(op: str, a: Expr, b: Expr) -> list[int]:
    return [ARITHMETIC[op](x, y) for x in (a.low, a.high) for y in (b.low, b.high)]


def _range(op: str, args: tuple[Expr, ...]) -> tuple[int, int]:
    a, b = args[0], args[-1]
    known = all(arg.op == "const" for arg in args)
    if op in COMPARISONS:
        return (int(COMPARISONS[op](a.low, b.low)),) * 2 if known else (0, 1)
    if op in ("and", "or", "xor") and not known:
        positive = [arg.high for arg in args if arg.low >= 0]
        if op == "and" and positive:
            return 0, min(positive)
        limit = 1 << max(a.signed_bits, b.signed_bits) - 1
        return 0 if len(positive) == 2 else -limit, limit - 1
    if op in ARITHMETIC:
        corners = _corners(op, a, b)
        return min(corners), max(corners)
    if op == "select":
        return min(args[1].low, b.low), max(args[1].high, b.high)
    if op in ("min", "max"):
        pick = min if op == "min" else max
        return pick(a.low, b.low), pick(a.high, b.high)
    if op == "int32":
        return (a.low, a.high) if a.signed_bits <= 32 else INT32
    if op == "clz":
        return 0, 32
    if op in FLOAT_ARITY:
        return (1 - (1 << 33), (1 << 33) - 1) if op == "fwhole" else UINT32
    products, least_shift = _corners("mul", a, args[1]), args[2].low
    return min(min(products) >> least_shift, 0), max(-(-max(products) >> least_shift), 0)


def evaluate(expr: Expr, values: Mapping[str, int]) -> int:
    """The value of an expression over an instruction's fields, which never multiplies."""
    if expr.op == "const":
        return expr.low
    if expr.op == "var":
        return values[expr.name]
    args = [evaluate(arg, values) for arg in expr.args]
    if expr.op in ARITHMETIC:
        return ARITHMETIC[expr.op](*args)
    if expr.op in COMPARISONS:
        return int(COMPARISONS[expr.op](*args))
    if expr.op == "select":
        return args[1] if args[0] else args[2]
    if expr.op == "int32":
        return (args[0] - INT32[0]) % (1 << 32) + INT32[0]
    if expr.op == "clz":
        return 32 - (args[0] % (1 << 32)).bit_length()
    return {"min": min, "max": max}[expr.op](args)
