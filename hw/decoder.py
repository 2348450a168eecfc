"""Combinational logic that reads an instruction as the specification lays it out."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence

from amaranth import Cat, Const, Mux, Shape, Value

from tilewright.hw.parts.logic import any_of, one_hot_select
from tilewright.isa.errors import InputError
from tilewright.isa.machine import WORD_BITS, Field, InstructionSpec, Machine
from tilewright.isa.spec.expression import ARITHMETIC, COMPARISONS, Expr


def extract(field: Field, words: Sequence[Value]) -> Value:
    first, offset = divmod(field.at, WORD_BITS)
    value = Cat(words[first : (field.at + field.bits - 1) // WORD_BITS + 1])[offset : offset + field.bits]
    return value.as_signed() if field.signed else value


def shape_of(low: int, high: int) -> Shape:
    return Shape.cast(range(min(low, 0), max(high, 1) + 1))


def build(expr: Expr, values: Mapping[str, Value]) -> Value:
    """The circuit of an expression, each node as narrow as its range allows."""
    if expr.op == "const":
        return Const(expr.low, shape_of(expr.low, expr.high))
    if expr.op == "var":
        return values[expr.name]
    args = [build(arg, values) for arg in expr.args]
    if expr.op in ("shl", "shr"):
        args[1] = _fit(args[1], shape_of(0, expr.args[1].high))
    if expr.op in ARITHMETIC:
        result = ARITHMETIC[expr.op](*args)
    elif expr.op in COMPARISONS:
        result = COMPARISONS[expr.op](*args)
    elif expr.op == "select":
        result = Mux(*args)
    elif expr.op in ("min", "max"):
        result = Mux((args[0] < args[1]) if expr.op == "min" else (args[0] > args[1]), *args)
    elif expr.op == "int32":
        result = args[0]
    elif expr.op == "clz":
        result = Const(32)
        for position, bit in enumerate(_fit(args[0], Shape(32))):
            result = Mux(bit, 31 - position, result)
    else:
        raise InputError(f"the sequencer cannot compute {expr.op}(); only vector lanes and the drain can")
    return _fit(result, shape_of(expr.low, expr.high))


def _fit(value: Value, shape: Shape) -> Value:
    bits = (value | Const(0, shape.width))[: shape.width]
    return bits.as_signed() if shape.signed else bits


def circuit_key(spec: InstructionSpec, expr: Expr) -> Hashable:
    """Equal for two expressions that are the same function of the instruction's bits."""
    fields = (spec.fields[name] for name in sorted(expr.variables) if name in spec.fields)
    return expr, tuple((field.at, field.bits, field.signed) for field in fields)


class Decoder:
    """A view of one instruction. Bit i of `kind` says that it is the machine's i-th.

    Instructions that place a field alike share the logic that reads it.
    """

    def __init__(self, machine: Machine, kind: Value, words: Sequence[Value]) -> None:
        self._kind, self._words = kind, words
        self._specs = list(machine.instructions.values())
        self._index = {spec.name: index for index, spec in enumerate(self._specs)}

    def specs(self, *, unit: str | None = None, action: str | None = None) -> list[InstructionSpec]:
        return [s for s in self._specs if unit in (None, s.unit) and action in (None, s.action)]

    def is_any(self, specs: Iterable[InstructionSpec]) -> Value:
        return (self._kind & sum({1 << self._index[spec.name] for spec in specs})).any()

    def fields(self, spec: InstructionSpec) -> dict[str, Value]:
        return {name: extract(field, self._words) for name, field in spec.fields.items()}

    def field(self, specs: Iterable[InstructionSpec], name: str) -> Value:
        """The field of that name, if the instruction is one of `specs` and has it."""
        having = [spec for spec in specs if name in spec.fields]
        groups = _group(having, lambda s: (s.fields[name].at, s.fields[name].bits, s.fields[name].signed))
        choices = [(self.is_any(group), extract(group[0].fields[name], self._words)) for group in groups]
        return choices[0][1] if len(choices) == 1 else one_hot_select(choices)

    def lane(self, specs: Iterable[InstructionSpec], a: Value) -> Value:
        """The result of a scalar instruction, given its register operand."""
        return one_hot_select(
            (self.is_any([spec]), build(spec.lane, self.fields(spec) | {"a": a}))
            for spec in specs
            if spec.lane is not None
        )

    def illegal(self) -> Value:
        """Whether a field is outside its range, or a rule of `requires` is broken."""
        users: dict[Hashable, list[InstructionSpec]] = {}
        broken: dict[Hashable, Value] = {}
        for spec in self._specs:
            checks: dict[Hashable, Value] = {
                circuit_key(spec, rule): build(rule, self.fields(spec)) == 0 for rule in spec.requires
            }
            for field in spec.fields.values():
                key = field.at, field.bits, field.signed, field.low, field.high
                if (outside := self._outside_range(field)) is not None:
                    checks[key] = outside
            for check in checks:
                users.setdefault(check, []).append(spec)
            broken |= checks
        return any_of(self.is_any(users[key]) & broken[key] for key in users)

    def _outside_range(self, field: Field) -> Value | None:
        value = extract(field, self._words)
        lowest = -(1 << field.bits - 1) if field.signed else 0
        tests = []
        if field.low > lowest:
            # The common case needs no carry chain.
            tests.append(value == lowest if field.low == lowest + 1 else value < field.low)
        if field.high < lowest + (1 << field.bits) - 1:
            tests.append(value > field.high)
        return Cat(tests).any() if tests else None


def _group(
    specs: Iterable[InstructionSpec], key: Callable[[InstructionSpec], Hashable]
) -> list[list[InstructionSpec]]:
    groups: dict[Hashable, list[InstructionSpec]] = {}
    for spec in specs:
        groups.setdefault(key(spec), []).append(spec)
    return list(groups.values())
