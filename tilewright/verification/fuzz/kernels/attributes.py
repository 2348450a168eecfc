"""Random values for attributes, by the rules in their signatures, and run-time scalars."""

from collections.abc import Mapping
from typing import Any

from tilewright.isa.dtypes import FLOATS
from tilewright.isa.pto.scalars import HIGHEST, LOWEST
from tilewright.isa.pto.signature import REQUIRED, Attribute
from tilewright.verification.fuzz.kernels.draft import Draft


def random_attributes(d: Draft, rules: Mapping[str, Attribute], dtype: str) -> dict[str, Any]:
    """Those that are required, and a share of the others. `dtype` is that of the first operand."""
    share = d.rng.choice((0, 0.2, 0.5, 0.9))
    wanted = [key for key, rule in rules.items() if rule.default is REQUIRED or d.chance(share)]
    return {key: random_attribute(d, rules[key], dtype) for key in wanted}


def random_attribute(d: Draft, rule: Attribute, dtype: str) -> Any:
    """None for what only an operation's form can know, such as a place."""
    match rule.kind:
        case "bool":
            return d.chance()
        case "word":
            return d.rng.choice([word for word in rule.choices if word in d.dtypes or word not in FLOATS])
        case "int":
            return _whole(d, rule.low, rule.high)
        case "ints" if rule.length:
            return [rule.low + d.rng.choice((0, 0, 0, 1, 1, 2)) for _ in range(rule.length)]
        case "scalar" | "number" if d.scalars and d.chance(0.4):
            return expression(d)
        case "scalar":
            return _whole(d, LOWEST, HIGHEST)
        case "number":
            return _real(d) if dtype in FLOATS else _whole(d, LOWEST, HIGHEST)
        case "float":
            return _real(d)
    return None


def expression(d: Draft) -> str:
    """Of the scalars in sight. It divides only by powers of two, as any other takes thousands of cycles."""
    a, b = d.rng.choice(d.scalars), d.rng.choice([*d.scalars, "3"])
    forms = (a, a, f"{a} * {d.rng.randint(-9, 9)} + {b}", f"{a} * {b}", f"{a} - {b}", f"min({a}, {b})")
    return d.rng.choice((*forms, f"({a} < {b})", f"({a} == 1 or {b} > 2)", f"{a} / 4", f"ceil_div({a}, 2)"))


def within(d: Draft, low: int, high: int) -> int | str:
    """A constant or a run-time scalar from `low` to `high`. A loop's index is at most 3."""
    if d.counters and high - low >= 3 and d.chance():
        step = d.rng.randint(1, (high - low) // 3)
        return f"{d.rng.choice(d.counters)} * {step} + {d.rng.randint(low, high - 3 * step)}"
    if d.scalars and low < high and d.chance(0.3):
        return f"min(({expression(d)}) % {1 << (high - low).bit_length()} + {low}, {high})"
    return d.rng.randint(low, max(low, high))


def _whole(d: Draft, low: int, high: int) -> int:
    low, high = max(low, LOWEST), min(high, HIGHEST)
    small = d.rng.randint(-4, 9)
    wanted = (
        small,
        small,
        small,
        d.rng.randint(-128, 255),
        1 << d.rng.randrange(31),
        d.rng.randint(low, high),
    )
    return min(max(d.rng.choice((low, high) if d.chance(0.1) else wanted), low), high)


def _real(d: Draft) -> float:
    size = float(f"{10 ** d.rng.uniform(-3, 2):.4g}")
    return d.rng.choice((size, size, size, -size, 0.0, 0.5, 1.0, 3.0))
