"""The operators of the expression language as they are built within one cycle."""

from collections.abc import Mapping, Sequence

from amaranth import Cat, Const, Module, Mux, Shape, Value

from tilewright.hw.floats.circuit import Circuit
from tilewright.hw.floats.unit import OPERATORS
from tilewright.hw.parts.logic import named
from tilewright.isa.spec.expression import ARITHMETIC, COMPARISONS, Expr

#: The language lets only operators that wrap see a wider value, so higher bits never matter.
MAX_BITS = 64


def shape_of(expr: Expr) -> Shape:
    signed = expr.low < 0
    return Shape(min(max(expr.signed_bits - (not signed), 1), MAX_BITS), signed)


def operate(m: Module, node: Expr, args: Sequence[Value]) -> Value:
    """The node's value, which is right once it is cut to `shape_of(node)`."""
    if node.op in ("shl", "shr") and node.args[1].op == "const":
        shift = args[0].shift_left if node.op == "shl" else args[0].shift_right
        return shift(node.args[1].low)
    if node.op in ARITHMETIC or node.op in COMPARISONS:
        return {**ARITHMETIC, **COMPARISONS}[node.op](*args)
    if operator := OPERATORS.get(node.op):
        c = Circuit(m, node.op)
        return operator.build(
            c, *(c.wire(arg, *port) for arg, port in zip(args, operator.ports.items(), strict=True))
        )
    match node.op, args:
        case "select", (condition, yes, no):
            return Mux(condition, yes, no)
        case "min", (a, b):
            return Mux(a < b, a, b)
        case "max", (a, b):
            return Mux(a < b, b, a)
        case "int32", (a,):
            return a
        case "clz", (a,):
            return _leading_zeros(m, named(m, a, "clz_operand", 32))
    raise ValueError(f"{node.op}() takes several cycles, so it cannot be used here")


def combinational(
    m: Module, expr: Expr, values: Mapping[str, Value], built: dict[Expr, Value] | None = None
) -> Value:
    """The whole expression, with no register in it. `built` keeps the nodes that need no second circuit."""
    built = {} if built is None else built
    if expr.op == "const":
        return Const(expr.low, shape_of(expr))
    if expr.op == "var":
        return named(m, values[expr.name], expr.name, shape_of(expr))
    if expr not in built:
        args = [combinational(m, arg, values, built) for arg in expr.args]
        built[expr] = named(m, operate(m, expr, args), expr.op, shape_of(expr))
    return built[expr]


def _leading_zeros(m: Module, bits: Value) -> Value:
    if len(bits) == 1:
        return ~bits
    middle = len(bits) // 2
    low, high = _leading_zeros(m, bits[:middle]), _leading_zeros(m, bits[middle:])
    # A half's top bit says that it is all zeros.
    return named(m, Mux(high[-1], Cat(low[:-1], ~low[-1], low[-1]), high), "zeros")
