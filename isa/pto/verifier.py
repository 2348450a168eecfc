"""Checks a program for given dimensions, and gives it with every shape worked out."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace

from tilewright.isa.collector import collector_paused
from tilewright.isa.machine import Machine
from tilewright.isa.pto import syntax as s
from tilewright.isa.pto.applying import apply, derivation, find_signature
from tilewright.isa.pto.dimensions import with_hints
from tilewright.isa.pto.hazards import check_hazards
from tilewright.isa.pto.ir import SCALAR, Block, Function, Limit, Op, Type, Value
from tilewright.isa.pto.parallel import check_parallel_loops
from tilewright.isa.pto.scalars import (
    HIGHEST,
    LOWEST,
    Atom,
    Number,
    Scalar,
    bounds,
    combine,
    truth,
    weighted_sum,
)
from tilewright.isa.pto.scope import Scope, Varies

#: How often the statements of split loops may be checked again, in all.
MAX_REPEATED_STATEMENTS = 50_000
MAX_LOOP_DEPTH = 8
MAX_STAGES = 16

Meaning = Value | Number


@collector_paused()
def verify(
    module: s.Module, dims: Mapping[str, int] | None = None, machine: Machine | None = None
) -> Function:
    """Dimensions that `dims` lacks come from `shape_hint`. Raises `SourceError` at the first mistake.

    The `machine` only adds the instructions of its overlay to the operations.
    """
    checked = _Verifier(with_hints(module, dims or {}), machine).module(module)
    _check_endings(checked.ops, may_end=False)
    check_parallel_loops(checked.ops)
    return replace(checked, needs_zeros=check_hazards(checked))


class _Verifier:
    def __init__(self, dims: Mapping[str, int], machine: Machine | None) -> None:
        self.scope, self._machine = Scope(dims), machine
        self.ops: list[Op] = []
        self._taken: dict[str, int] = {}
        self._seen: set[int] = set()
        self._repeats = self._loops = 0
        #: How many of the bodies around the statement at hand might not run.
        self._doubts = 0
        self._read_only: set[str] = set()

    def module(self, module: s.Module) -> Function:
        inputs: list[tuple[str, Value]] = []
        outputs: list[tuple[str, Value]] = []
        for parameter in module.parameters:
            kind, label = self.scope.type(parameter.type), parameter.label or parameter.name.text
            if kind.kind == "tile" or (kind.kind == "tensor" and parameter.access != "in"):
                hint = "a parameter is a tensor, or a segment that is `in`, `out` or `inout`"
                raise parameter.type.at.error(
                    f"a parameter cannot be an `{parameter.access}` {kind.kind}", hint
                )
            value = replace(self._value(parameter.name.text, kind), at=parameter.at)
            self.scope.define(parameter.name, value)
            inputs += [(label, value)] * (parameter.access != "out")
            outputs += [(label, value)] * (parameter.access != "in")
            self._read_only |= {value.name} if parameter.access == "in" else set()
        for operand in self._statements(module.body, "return"):
            value = self._as_value(self.scope.look_up(operand.name), operand.name)
            outputs.append((operand.role or operand.name.text, value))
        if not outputs:
            raise module.at.error(
                f"@{module.name} has no output", "end it with `return`, or add an `out segment`"
            )
        return Function(
            tuple(value for _, value in inputs),
            tuple(value for _, value in outputs),
            tuple(self.ops),
            input_labels=tuple(label for label, _ in inputs),
            output_labels=tuple(label for label, _ in outputs),
            dims=self.scope.dims,
            end=(module.body[-1] if module.body else module).at,
        )

    def _statements(self, body: Sequence[s.Statement], ending: str) -> tuple[s.Operand, ...]:
        """Gives the operands of the statement that ends the body."""
        for statement in body:
            self._repeats += id(statement) in self._seen
            self._seen.add(id(statement))
            match statement:
                case s.Operation(name="return" | "yield"):
                    if (
                        statement is not body[-1]
                        or statement.name != ending
                        or statement != s.Operation(ending, operands=statement.operands)
                    ):
                        hint = "`return %a, %b` ends the function, and `yield %a, %b` any other body"
                        raise statement.at.error(f"this `{statement.name}` cannot stand here", hint)
                    return statement.operands
                case s.Operation():
                    self._operation(statement)
                case s.Let():
                    self._name_scalar(statement.result, self.scope.number(statement.value), statement.at)
                case _:
                    structure = {s.Loop: self._loop, s.If: self._if, s.Fused: self._fused}[type(statement)]
                    for name, meaning in zip(statement.results, structure(statement), strict=True):  # type: ignore[operator]
                        self.scope.define(name, meaning)
        return ()

    def _operation(self, operation: s.Operation) -> None:
        site, types = apply(operation, self.scope, self._derived, self._machine)
        if "into" in site and site.operands["into"].name in self._read_only:
            site.fail(
                f"writes %{site.operands['into'].written}, which is read only",
                "declare it `out` or `inout`",
                "into",
            )
        results = tuple(
            self._value(name.text, kind) for name, kind in zip(operation.results, types, strict=True)
        )
        limits = tuple(limit for limit in site.limits if self._stays_open(limit, site.at))
        self.ops.append(Op(site.name, results, site.operands, site.attributes, at=site.at, limits=limits))
        for name, result in zip(operation.results, results, strict=True):
            self.scope.define(name, _scalar_in(result) if site.name == "element" else result)

    def _stays_open(self, limit: Limit, at: s.Location) -> bool:
        """Whether the limit must be checked at run time. A breach that is sure to come is an error now."""
        low, high = bounds(limit.number)
        if limit.low <= low and high <= limit.high:
            return False
        terms = limit.number.terms if isinstance(limit.number, Scalar) else ()
        if self._doubts or any(atom.kind != "counter" for atom, _ in terms):
            return True
        sizes = ", ".join(f"{name}={size}" for name, size in self.scope.dims.items())
        if limit.problem.startswith("shape_check"):
            raise at.error(limit.problem, f"the dimensions are {sizes or 'none'}")
        found = f"it starts at {low if low < limit.low else high}"
        allowed = (
            f"but may start from {limit.low} to {limit.high}"
            if limit.low <= limit.high
            else "and is too large"
        )
        raise at.error(limit.problem, f"{found}, {allowed}; `clip=true` stops a load at the edge")

    def _loop(self, loop: s.Loop) -> list[Meaning]:
        start, stop = self.scope.number(loop.start), self.scope.number(loop.stop)
        step = self.scope.known(self.scope.number(loop.step), "the step", loop.step.at) if loop.step else 1
        if step == 0:
            raise loop.at.error("this loop's step is 0", "step up or down")
        if len(loop.results) != len(loop.carried):
            problem = f"this loop carries {len(loop.carried)} value(s), but has {len(loop.results)} result(s)"
            raise loop.at.error(problem, "write `%last = loop %i = 0 to N carry (%each = %first) {`")
        if loop.parallel and loop.carried:
            hint = "drop `parallel`, or let each iteration store its own part"
            raise loop.at.error("a parallel loop cannot carry a value between its iterations", hint)
        if self._loops == MAX_LOOP_DEPTH:
            raise loop.at.error(f"loops nest more than {MAX_LOOP_DEPTH} deep", "merge two of them")
        distance = combine("-", stop, start) if step > 0 else combine("-", start, stop)
        count = combine("max", combine("ceil_div", distance, abs(step)), 0)
        if bounds(count)[1] > HIGHEST:
            raise loop.at.error("this loop is too long", f"a loop runs at most {HIGHEST:,} times")
        carried = [self._carriable(first) for _, first in loop.carried]
        # Shapes may differ between iterations, at a ragged edge say. Each run of like ones becomes a loop.
        runs: list[tuple[int, Number]] = [(0, count)] if count != 0 else []
        while runs:
            first, length = runs.pop()
            counter = self._unique("counter")
            try:
                carried = self._run(
                    loop, weighted_sum((start, 1), (first, step)), step, length, counter, carried
                )
            except Varies as varies:
                if counter not in varies.counters:
                    raise
                if isinstance(length, Scalar):
                    # If the count depends only on outer loops, splitting those makes it known.
                    outer = {atom.name if atom.kind == "counter" else "" for atom in length.leaves()}
                    raise varies.error if "" in outer else Varies(outer, varies.error) from None
                head = length - 1 if length == count else length // 2
                runs += [(first + head, length - head), (first, head)]
            if self._repeats > MAX_REPEATED_STATEMENTS:
                hint = "let a tile's shape change only at the edges, or shorten the loop"
                raise loop.at.error("this loop's shapes change too often", hint)
        return carried

    def _run(
        self, loop: s.Loop, start: Number, step: int, count: Number, counter: str, carried: list[Meaning]
    ) -> list[Meaning]:
        names = [name for name, _ in loop.carried]
        most = bounds(count)[1]
        index = (
            start
            if most <= 1
            else weighted_sum((start, 1), (Scalar.of(Atom("counter", 0, most - 1, counter)), step))
        )
        firsts = [self._as_value(meaning, name) for meaning, name in zip(carried, names, strict=True)]
        parameters = tuple(
            self._value(name.text, first.type) for name, first in zip(names, firsts, strict=True)
        )
        with self._body(doubtful=isinstance(count, Scalar), loops=1) as ops:
            self._name_scalar(loop.index, index, loop.index.at)
            for name, parameter, meaning in zip(names, parameters, carried, strict=True):
                self.scope.define(name, _like(meaning, parameter))
            yields = self._yields(loop, loop.body, carried)
        results = tuple(
            self._value(name.text, first.type) for name, first in zip(loop.results, firsts, strict=True)
        )
        operands = {f"x{position}": first for position, first in enumerate(firsts)}
        block = Block(tuple(ops), parameters, tuple(value for _, value in yields))
        given = {"count": count, "counter": counter, "parallel": loop.parallel, "stages": self._stages(loop)}
        self.ops.append(Op("loop", results, operands, given, at=loop.at, blocks=(block,)))
        return list(map(_like, carried, results))

    def _stages(self, loop: s.Loop) -> int | None:
        if loop.stages is None:
            return None
        stages = self.scope.known(self.scope.number(loop.stages), "the count of stages", loop.stages.at)
        if not 1 <= stages <= MAX_STAGES:
            raise loop.stages.at.error(f"a loop cannot have {stages} stages", f"give from 1 to {MAX_STAGES}")
        return stages

    def _if(self, choice: s.If) -> list[Meaning]:
        condition = truth(self.scope.number(choice.condition))
        if not isinstance(condition, Scalar):
            with self._body() as ops:
                taken = self._yields(choice, choice.then if condition else choice.otherwise)
            self.ops += ops
            return [meaning for meaning, _ in taken]
        with self._body(doubtful=True) as then:
            yields = self._yields(choice, choice.then)
        with self._body(doubtful=True) as otherwise:
            others = self._yields(choice, choice.otherwise, [meaning for meaning, _ in yields])
        blocks = tuple(
            Block(tuple(ops), (), tuple(value for _, value in given))
            for ops, given in ((then, yields), (otherwise, others))
        )
        results = tuple(
            self._value(name.text, value.type)
            for name, (_, value) in zip(choice.results, yields, strict=True)
        )
        self.ops.append(Op("if", results, {}, {"condition": condition}, at=choice.at, blocks=blocks))
        return [_like(meaning, result) for (meaning, _), result in zip(yields, results, strict=True)]

    def _fused(self, region: s.Fused) -> list[Meaning]:
        for statement in region.body[:-1]:
            allowed = isinstance(statement, s.Operation) and (
                statement.name == "constant" or find_signature(statement, self._machine)[1].elementwise
            )
            if not allowed and not isinstance(statement, s.Let):
                raise statement.at.error(
                    "only element-wise operations can be fused", "move this out of the region"
                )
        with self._body() as ops:
            yields = self._yields(region, region.body)
        results = tuple(
            self._value(name.text, value.type)
            for name, (_, value) in zip(region.results, yields, strict=True)
        )
        block = Block(tuple(ops), (), tuple(value for _, value in yields))
        self.ops.append(Op("fused", results, at=region.at, blocks=(block,)))
        return [_like(meaning, result) for (meaning, _), result in zip(yields, results, strict=True)]

    def _yields(
        self,
        owner: s.Loop | s.If | s.Fused,
        body: Sequence[s.Statement],
        like: Sequence[Meaning] | None = None,
    ) -> list[tuple[Meaning, Value]]:
        operands = self._statements(body, "yield")
        if len(operands) != len(owner.results):
            hint = "end each of its bodies with a `yield` of one value for each result"
            raise owner.at.error(
                f"this has {len(owner.results)} result(s), but a body yields {len(operands)}", hint
            )
        meanings = [self._carriable(operand.name) for operand in operands]
        for operand, found, wanted in zip(operands, meanings, like or meanings, strict=True):
            kinds = [
                meaning.type if isinstance(meaning, Value) else "a scalar" for meaning in (found, wanted)
            ]
            if kinds[0] != kinds[1]:
                hint = "a value has one type on every path, its valid region and padding included"
                raise operand.at.error(f"%{operand.name.text} is {kinds[0]}, but must be {kinds[1]}", hint)
        return [
            (meaning, self._as_value(meaning, operand.name))
            for meaning, operand in zip(meanings, operands, strict=True)
        ]

    @contextmanager
    def _body(self, *, doubtful: bool = False, loops: int = 0) -> Iterator[list[Op]]:
        outer = self.ops, self.scope.names, self._doubts, self._loops
        self.ops, self.scope.names = [], self.scope.names.new_child()
        self._doubts, self._loops = self._doubts + doubtful, self._loops + loops
        try:
            yield self.ops
        finally:
            self.ops, self.scope.names, self._doubts, self._loops = outer

    def _carriable(self, name: s.Name) -> Meaning:
        meaning = self.scope.look_up(name)
        if isinstance(meaning, Value) and meaning.type.kind == "segment":
            raise name.at.error(
                f"the segment %{name.text} cannot be carried or yielded", "bodies can use it as it is"
            )
        return meaning

    def _name_scalar(self, name: s.Name, number: Number, at: s.Location) -> None:
        self.scope.define(name, number)
        self.ops.append(Op("let", attributes={"name": name.text, "value": number}, at=at))

    def _as_value(self, meaning: Meaning, name: s.Name) -> Value:
        if isinstance(meaning, Value):
            return meaning
        value = self._value(name.text, SCALAR)
        self.ops.append(Op("scalar", (value,), attributes={"value": meaning}, at=name.at))
        return value

    def _derived(self, name: str, source: Value, at: s.Location) -> Value:
        op, kind = derivation(name, source)
        value = self._value(source.written, kind)
        self.ops.append(replace(op, results=(value,), at=at))
        return value

    def _value(self, written: str, kind: Type) -> Value:
        return Value(self._unique(written), kind, written)

    def _unique(self, written: str) -> str:
        uses = self._taken[written] = self._taken.get(written, 0) + 1
        return written if uses == 1 else f"{written}#{uses}"


def _scalar_in(value: Value) -> Scalar:
    return Scalar.of(Atom("value", LOWEST, HIGHEST, value.name))


def _like(meaning: Meaning, value: Value) -> Meaning:
    """`value`, as a scalar if `meaning` is one."""
    return value if isinstance(meaning, Value) else _scalar_in(value)


def _check_endings(ops: Sequence[Op], *, may_end: bool) -> None:
    for op in ops:
        if op.name == "last_iteration" and not may_end:
            raise op.at.error("last_iteration has no loop to end", "put it in a loop that is not parallel")
        for block in op.blocks:
            _check_endings(block.ops, may_end=not op.attributes["parallel"] if op.name == "loop" else may_end)
