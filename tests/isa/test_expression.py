import operator
import random
from fractions import Fraction

import pytest

from tilewright.isa.spec.expression import ExpressionError, const, evaluate, var
from tilewright.isa.spec.expression_parser import Macro, parse

SCOPE = {"a": var("a", -(1 << 31), (1 << 32) - 1), "s": var("s", 0, 63), "t": var("t", 0, 3)}
FORMS = [
    *(f"({{}} {op} {{}})" for op in ("+", "-", "*", "&", "|", "^", "<", "<=", "==", "!=", ">", ">=")),
    *("({} << ({} & 15))", "({} >> ({} & 15))", "(-{})", "(~{})", "(not {})", "({} if {} else {})"),
    *("min({}, {})", "max({}, {})", "int32({})", "clz({})", "(({} != 0) and ({} != 0))"),
    "(({} != 0) or ({} != 0))",
]
PYTHON_FUNCTIONS = {
    "int32": lambda x: int.from_bytes((x % 2**32).to_bytes(4), signed=True),
    "clz": lambda x: len(f"{x % 2**32:032b}".split("1")[0]),
}


def random_text(rng, depth):
    if depth == 0:
        return rng.choice(["x", "y", "z", f"({rng.randint(-9, 9)})"])
    return rng.choice(FORMS).format(*(random_text(rng, rng.randrange(depth)) for _ in range(3)))


def random_scope(rng):
    def ends():
        return sorted(rng.randint(-(1 << bits), 1 << bits) for bits in rng.choices([1, 4, 12, 30], k=2))

    return {name: var(name, *ends()) for name in "xyz"}


def random_values(rng, scope):
    return {name: rng.choice([v.low, v.high, rng.randint(v.low, v.high)]) for name, v in scope.items()}


def test_values_equal_pythons_and_lie_in_every_nodes_range():
    rng, accepted = random.Random(1), 0
    for _ in range(1000):
        text, scope = random_text(rng, 4), random_scope(rng)
        try:
            expr = parse(text, scope, {})
        except ExpressionError:
            continue
        accepted += 1
        reference = compile(text, "<expression>", "eval")
        for _ in range(5):
            values = random_values(rng, scope)
            assert evaluate(expr, values) == eval(reference, PYTHON_FUNCTIONS | values), text
            assert all(node.low <= evaluate(node, values) <= node.high for node in expr.walk()), text
    assert accepted > 900


def test_the_range_of_scale_holds_the_exact_quotient_and_so_any_rounding_of_it():
    rng = random.Random(2)
    for _ in range(500):
        scope = random_scope(rng) | {"s": var("s", *sorted(rng.sample(range(63), 2)))}
        expr, values = parse("scale(x, y, s, 3)", scope, {}), random_values(rng, scope)
        assert expr.low <= Fraction(values["x"] * values["y"], 1 << values["s"]) <= expr.high


def test_bindings_and_functions_expand_and_constants_fold():
    macros = {"twice": Macro(("x",), "x + x")}
    assert parse("k = twice(3)\nk << 2", {}, macros) == const(24)
    expr = parse("twice(t) * s", SCOPE, macros)
    assert operator.attrgetter("low", "high", "variables", "multiplies")(expr) == (0, 378, {"s", "t"}, True)


@pytest.mark.parametrize(
    "low, high, bits", [(0, 0, 1), (-1, 0, 1), (0, 127, 8), (-128, 127, 8), (-129, 0, 9), (0, 128, 9)]
)
def test_signed_bits_is_the_narrowest_width(low, high, bits):
    assert var("x", low, high).signed_bits == bits


@pytest.mark.parametrize(
    "text, message",
    [
        ("a +", "cannot parse"),
        ("", "last line"),
        ("a / 2", "not part of"),
        ("1j", "not part of"),
        ("__import__('os')", "not part of"),
        ("b", "unknown name"),
        ("min(a)", "takes 2 arguments"),
        ("a << s", "0..62"),
        ("a * a * a", "33 bits"),
        ("max(a * a, 0)", "64 bits"),
        ("scale(a, a, 1, 0)", r"2\*\*62"),
        ("scale(t, t, 1, 4)", "rounding mode"),
        ("a = a + a\n" * 20 + "a", "nodes"),
        ("-" * 2000 + "a", "nested|cannot parse"),
        ("again(1)", "unknown function"),
        ("f40(1)", "expands to more than"),
    ],
    ids=lambda value: value[:20],
)
def test_ill_typed_and_oversized_expressions_are_refused(text, message):
    macros = {f"f{n + 1}": Macro(("x",), f"f{n}(x) & f{n}(x)") for n in range(40)}
    macros |= {"f0": Macro(("x",), "x"), "again": Macro(("x",), "again(x)")}
    with pytest.raises(ExpressionError, match=message):
        parse(text, SCOPE, macros)
