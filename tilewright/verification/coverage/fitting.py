"""Which field values a machine can run: the legal ranges, the rules, and room for every access."""

from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from itertools import product

from tilewright.isa.footprint import Footprint, footprints
from tilewright.isa.machine import InstructionSpec, Machine
from tilewright.isa.spec.expression import Expr, evaluate

#: A segment may be 4 GiB long, which no testbench holds. Extremes are those of a segment of this size.
SEGMENT_BYTES = 1 << 22

Values = dict[str, int]
#: A rule may refuse so many values in a row, as one of alignment does.
_GAP = 4


class Fitting:
    """The roles of one instruction's fields, and instructions that give one of them a wanted value."""

    def __init__(self, machine: Machine, spec: InstructionSpec) -> None:
        self.spec, arch, accesses = spec, machine.arch, spec.accesses
        self.room = {"sram": arch.sram_bytes, "accumulator": arch.accumulator_rows, "external": SEGMENT_BYTES}
        self.bases = {a.base.name for a in accesses if a.base.op == "var"}
        lengths = _names(e for a in accesses for e in (a.size, *(count for count, _ in a.dims)))
        switches = lengths | _names(a.when for a in accesses)
        self.switches = sorted(name for name in switches if spec.fields[name].bits <= 2)
        self.counts = {name for name in lengths if not spec.fields[name].enum} - {*self.switches}
        self.strides = _names(stride for a in accesses for _, stride in a.dims) - lengths
        self.ruled = _names(iter(spec.requires))
        #: The fields on which it depends whether an instruction fits.
        self.bound = self.bases | self.strides | switches | self.ruled

    def in_use(self, name: str, values: Mapping[str, int]) -> bool:
        """Whether an address or a stride has an effect: its access takes place, and the stride is stepped."""
        return any(
            evaluate(access.when, values)
            and (
                name == access.base.name
                or any(name in stride.variables and evaluate(n, values) > 1 for n, stride in access.dims)
            )
            for access in self.spec.accesses
        )

    def placed(
        self, values: Values, pinned: str = "", choose: Callable[[int, int], int] = min
    ) -> Values | None:
        """With addresses that keep the result apart from the operands, if there are such.

        The field `pinned` stays as it is. `choose` picks each other address between two bounds.
        """
        if not all(evaluate(rule, values) for rule in self.spec.requires):
            return None
        places, values = footprints(self.spec, values), dict(values)
        base = {a.name: a.base.name if a.base.op == "var" else pinned for a in self.spec.accesses}
        done: list[Footprint] = []
        for name, place in sorted(places.items(), key=lambda p: (base[p[0]] != pinned, not p[1].writes)):
            reach, room = place.end - place.base, self.room[place.space]
            rivals = [p for p in done if p.space == place.space and (p.writes or place.writes)]
            gaps = [(0, min((p.base for p in rivals), default=room))]
            gaps += [(max(p.end for p in rivals), room)] if rivals else []
            if base[name] == pinned:
                gaps = [(place.base, min(place.end, room))]
            if not (gaps := [(first, end) for first, end in gaps if end - first >= reach]):
                return None
            first, end = gaps[choose(0, len(gaps) - 1)]
            start = choose(first, end - reach)
            if base[name] != pinned:
                values[base[name]] = start
            done.append(Footprint(place.space, place.writes, start, reach, ()))
        return values

    def witness(self, name: str, value: int, *, in_use: bool = False) -> Values | None:
        """A smallest instruction in which the field has this value, if the machine can run any."""
        for values in self._starts(name, in_use):
            for mended in self._mended(values | {name: value}, name):
                if (placed := self.placed(mended, name)) and (not in_use or self.in_use(name, placed)):
                    return placed
        return None

    def smallest(self) -> Values | None:
        """A smallest instruction, if the machine can run any."""
        mended = (values for setting in self._settings for values in self._mended(setting, ""))
        return next((placed for values in mended if (placed := self.placed(values)) is not None), None)

    def lowest(self, name: str) -> int | None:
        field = self.spec.fields[name]
        return next((v for v in range(field.low, field.high + 1)[:_GAP] if self.witness(name, v)), None)

    def highest(self, name: str, *, in_use: bool = False) -> int | None:
        field = self.spec.fields[name]

        def reaches(value: int) -> bool:
            near = range(value, field.high + 1)[: _GAP if name in self.ruled else 1]
            return any(self.witness(name, v, in_use=in_use) for v in near)

        if reaches(field.high):
            return field.high
        low, high = field.low - 1, field.high
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (middle, high) if reaches(middle) else (low, middle)
        return low if low >= field.low else None

    @cached_property
    def _settings(self) -> list[Values]:
        """Every field at its lowest, under each setting of those that switch accesses. Defaults go first."""
        fields = self.spec.fields
        lowest = {n: f.low if n in self.bound or f.default is None else f.default for n, f in fields.items()}
        choices = [
            sorted(range(f.low, f.high + 1), key=lambda value: value != f.default)
            for f in map(fields.__getitem__, self.switches)
        ]
        return [lowest | dict(zip(self.switches, chosen, strict=True)) for chosen in product(*choices)]

    def _starts(self, name: str, in_use: bool) -> Iterator[Values]:
        stepped = (n for a in self.spec.accesses for n, stride in a.dims if name in stride.variables)
        count = next(stepped, None) if in_use else None
        for values in self._settings:
            if count:
                field = self.spec.fields[min(count.variables)]
                options = (values | {field.name: v} for v in range(field.low, field.high + 1)[: 2 * _GAP])
                values = next((v for v in options if evaluate(count, v) > 1), values)
            if not in_use or self.in_use(name, values):
                yield values

    def _mended(self, values: Values, pinned: str) -> Iterator[Values]:
        """The values if they keep the rules, and otherwise with one other field of a broken rule changed."""
        broken = [rule for rule in self.spec.requires if not evaluate(rule, values)]
        if not broken:
            yield values
        for name in sorted(_names(iter(broken)) - {pinned}):
            field = self.spec.fields[name]
            for value in (*range(field.low, field.high)[:_GAP], field.high):
                yield values | {name: value}


def _names(expressions: Iterator[Expr]) -> set[str]:
    return {name for expression in expressions for name in expression.variables}
