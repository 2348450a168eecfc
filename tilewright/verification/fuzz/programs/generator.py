"""Draws a sketch. Each program has a temper of its own, as an even mix would seldom fill any one queue."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from random import Random

from tilewright.isa.binary.program import CONSTANT_SEGMENT
from tilewright.isa.machine import InstructionSpec, Machine
from tilewright.verification.fuzz.programs.data import wild_value
from tilewright.verification.fuzz.programs.fields import roles_of
from tilewright.verification.fuzz.programs.memory import random_memory
from tilewright.verification.fuzz.programs.sketch import (
    Exchange,
    Loop,
    Op,
    Sketch,
    Skip,
    Statement,
    Step,
    with_action,
)
from tilewright.verification.fuzz.programs.work import Scope, Work, by_unit

_UNIT_WEIGHTS = {"load": 1.0, "store": 1.0, "matrix": 2.0, "vector": 3.0}
_MOST_ROUNDS = 16
#: A program's one long instruction may take this many cycles for each instruction of its `size`.
_STRETCH_CYCLES = 100


class _Generator:
    def __init__(self, machine: Machine, rng: Random, size: int, only: Sequence[str]) -> None:
        self._machine, self._rng, self._size, self._left = machine, rng, size, size
        self.memory = random_memory(machine, rng)
        self.work = Work(machine, rng, self.memory)
        specs = list(machine.instructions.values())
        self._syncs = by_unit([spec for spec in specs if spec.action == "sync"])
        self._scalars = [spec for spec in specs if spec.action in ("scalar", "fetch")]
        chosen = [machine.instructions[name] for name in only]
        self._queued = by_unit(chosen or [s for s in specs if s.unit != "sequencer" and s.action != "sync"])
        self._weights = [_UNIT_WEIGHTS.get(unit, 1) * rng.choice((0.2, 1, 1, 3)) for unit in self._queued]
        self._cycles = rng.choice((30, 60, 60, 120))
        self._control = rng.choice((0, 0.5, 1, 1, 2))
        self._rivalry = rng.choice((0, 0, 0.15, 0.5))
        self._patching, self._waiting = (rng.choice((0, 0.1, 0.1, 0.4)) for _ in range(2))

    def steps(self) -> list[Step]:
        rng, count = self._rng, self._machine.arch.cores
        cores = [0, *rng.sample(range(1, count), rng.choice((0, count - 1, rng.randrange(count))))]
        scopes, core = {core: Scope() for core in cores}, 0
        rare: list[Callable[[Scope], list[Statement]]] = [self._long_op, self._full_queue, self._deep_nest]
        steps: list[Step] = []
        while self._left > 0:
            core = rng.choice(cores) if rng.random() < 0.5 else core
            if count > 1 and rng.random() < 0.06:
                steps.append((core, self._between_cores(cores)))
            elif len(cores) > 1 and rng.random() < 0.03:
                steps += self._all_on_the_bus(cores)
            elif rare and rng.random() < 0.4 / min(self._size, 100):
                steps += [(core, each) for each in rare.pop(rng.randrange(len(rare)))(scopes[core])]
            else:
                steps += [(core, each) for each in self._statements(scopes[core])]
        return steps + [(core, self._vary(Op(self._machine.halt.name, {}), Scope())) for core in cores]

    def _statements(self, scope: Scope) -> list[Statement]:
        self._left -= 1
        control = self._control * (scope.nesting <= self._machine.limits.loop_depth)
        makers: list[Callable[[Scope], list[Statement]]] = [
            self._contested_op,
            lambda scope: [self._sync(self._rng.choice(list(self._syncs)), scope)],
            self._scalar,
            lambda scope: [self._loop(scope, self._body)],
            self._skip,
        ]
        weights = (20, 1.5, 1 + 2 * self._control, control, control)
        return self._rng.choices(makers, weights)[0](scope)

    def _body(self, scope: Scope) -> list[Statement]:
        return [each for _ in range(self._rng.randint(1, 3)) for each in self._statements(scope)]

    def _queued_spec(self, scope: Scope) -> InstructionSpec:
        rng = self._rng
        if scope.sums and rng.random() < 0.6:
            same = self._machine.instructions[scope.sums.name]
            return same if rng.random() < 0.8 else rng.choice(self._queued[same.unit])
        return rng.choice(rng.choices(list(self._queued.values()), self._weights)[0])

    def _queued_op(self, scope: Scope) -> Op:
        cycles = self._cycles * self._rng.choice((1, 1, 1, 3)) // scope.rounds
        return self._vary(self.work.op(self._queued_spec(scope), scope, cycles), scope)

    def _contested_op(self, scope: Scope) -> list[Statement]:
        op = self._queued_op(scope)
        spec = self._machine.instructions[op.name]
        computes = spec.unit in ("matrix", "vector") and spec.accesses
        if computes and scope.rounds == 1 and self._rng.random() < self._rivalry:
            return [self.work.rival(op), op]
        return [op]

    def _sync(self, unit: str, scope: Scope) -> Op:
        op = self.work.op(self._rng.choice(self._syncs[unit]), scope, 0)
        return replace(op, after=self._some_units(0.25))

    def _some_units(self, share: float) -> tuple[str, ...]:
        return tuple(unit for unit in self._machine.units if self._rng.random() < share)

    def _register(self, scope: Scope) -> int:
        if scope.written and self._rng.random() < 0.8:
            return self._rng.choice(scope.written[-4:])
        return self._rng.randrange(self._machine.limits.scalar_registers)

    def _spare_register(self, scope: Scope) -> int:
        registers = range(self._machine.limits.scalar_registers)
        scope.written.append(self._rng.choice([r for r in registers if r not in scope.counters]))
        return scope.written[-1]

    def _vary(self, op: Op, scope: Scope) -> Op:
        """Adds patches, and waits that nothing needs."""
        rng, most = self._rng, self._machine.header["patches"].high
        roles, patches = roles_of(self._machine, op.name), list(op.patches)
        for _ in range(rng.choice((1, 1, 2, 3, most)) if op.fields and rng.random() < self._patching else 0):
            name, register = rng.choice(list(op.fields)), self._register(scope)
            if name not in ("rd", "ra") and not (name in roles.bases and register in scope.counters):
                patches.append((name, register))
        after = self._some_units(0.3) if rng.random() < self._waiting else ()
        return replace(op, patches=tuple(patches[:most]), after=after)

    def _scalar(self, scope: Scope) -> list[Statement]:
        """No trace shows a register, so a fill mostly writes it to the scratchpad."""
        rng, source = self._rng, self._register(scope)
        spec, second = rng.choice(self._scalars), self._register(scope)
        op = self.work.op(spec, scope, 0, ra=source, rd=(target := self._spare_register(scope)))
        if "imm" in op.fields and rng.random() < 0.3:
            op = replace(op, patches=(("imm", second),))
        fill = self._machine.selection.get("TEXPANDS")
        if fill is None or rng.random() < 0.3:
            return [self._vary(op, scope)]
        shown = self.work.op(fill, scope, 0, d_type=self._machine.enums["dtype"]["i32"], n0=1, n1=1, n2=1)
        return [self._vary(op, scope), replace(shown, patches=(*shown.patches, ("imm", target)))]

    def _inner(self, scope: Scope, **changes: object) -> Scope:
        scope.sums = None
        return replace(scope, nesting=scope.nesting + 1, **changes)  # type: ignore[arg-type]

    def _loop(self, scope: Scope, body: Callable[[Scope], list[Statement]], *, nest: bool = False) -> Loop:
        rng, spec = self._rng, with_action(self._machine, "loop")
        count = rng.choice((1, 2, 2, 2) if nest else (0, 1, 2, 2, 3, 3, 5))
        count, step = min(count, _MOST_ROUNDS // scope.rounds), rng.choice((1, 2, 4, 7))
        full = scope.depth == self._machine.limits.loop_depth
        closing = rng.choice(("ne", "lt")) if full or (not nest and rng.random() < 0.2) else None
        counter = self._spare_register(scope) if closing or rng.random() < 0.6 else 0
        while closing and not counter:
            counter = self._spare_register(scope)
        if not (closing or nest) and rng.random() < 0.1:
            return Loop(Op(spec.name, {"count": wild_value(rng, spec.fields["count"]), "end": 0}), ())
        head = self._vary(Op(spec.name, {"count": max(count, bool(closing)), "end": 0}), scope)
        loop = Loop(head, (), counter, step, closing)
        counters = {**scope.counters, counter: loop.span} if counter else scope.counters
        rounds, depth = scope.rounds * max(count, 1), scope.depth + (not closing)
        return replace(
            loop, body=tuple(body(self._inner(scope, counters=counters, rounds=rounds, depth=depth)))
        )

    def _skip(self, scope: Scope) -> list[Statement]:
        rng, spec = self._rng, with_action(self._machine, "branch")
        conditions, register = self._machine.enums["condition"], self._register(scope)
        if rng.random() < 0.15:  # Never taken, so it may aim anywhere.
            fields = {"condition": conditions["ne"], "ra": 0, "imm": 0}
            return [Op(spec.name, {**fields, "target": wild_value(rng, spec.fields["target"])})]
        fields = {"condition": rng.choice(list(conditions.values())), "ra": register, "target": 0}
        imm = rng.choice((rng.randint(-1, 2), wild_value(rng, spec.fields["imm"])))
        patches = (("imm", register),) if abs(imm) < 2 and rng.random() < 0.5 else ()
        head = self._vary(Op(spec.name, {**fields, "imm": imm}, patches), scope)
        return [Skip(head, tuple(self._body(self._inner(scope))))]

    def _deep_nest(self, scope: Scope) -> list[Statement]:
        if scope.depth == self._machine.limits.loop_depth:
            return [self._queued_op(scope)]
        self._left -= 2
        beside = [self._queued_op(scope)] if self._rng.random() < 0.3 else []
        loop = self._loop(scope, self._deep_nest, nest=True)
        return [*beside, loop, *([self._sync("vector", scope)] if self._rng.random() < 0.3 else [])]

    def _stretched(self, scope: Scope, cycles: int) -> Op:
        spec = self._queued_spec(scope)
        counts = roles_of(self._machine, spec.name).counts
        if not counts:
            return self._queued_op(scope)
        return self.work.stretched(spec, scope, cycles, self._rng.choice(counts))

    def _long_op(self, scope: Scope) -> list[Statement]:
        return [self._stretched(scope, _STRETCH_CYCLES * self._size)]

    def _full_queue(self, scope: Scope) -> list[Statement]:
        """A queue waits behind long work, while the sequencer has short instructions for it."""
        rng, depth = self._rng, self._machine.limits.queue_depth
        slow, unit = self._stretched(scope, 40 * depth), rng.choice(list(self._queued))
        after = (self._machine.instructions[slow.name].unit,)
        specs = [
            rng.choice((self._queued if rng.random() < 0.2 else self._syncs)[unit]) for _ in range(depth + 3)
        ]
        waiting = replace(self.work.op(self._syncs[unit][0], scope, 0), after=after)
        return [slow, waiting, *(self.work.op(spec, scope, 0) for spec in specs)]

    def _all_on_the_bus(self, cores: Sequence[int]) -> list[Step]:
        action, barrier = self._rng.choice(("load", "store", "store")), Exchange(tuple(cores), tuple(cores))
        return [(0, barrier), *((core, self.work.long_copy(action, self.memory.sram)) for core in cores)]

    def _between_cores(self, cores: Sequence[int]) -> Statement | Exchange:
        rng, spec = self._rng, with_action(self._machine, "spawn")
        if len(cores) > 1 and rng.random() < 0.3:
            return Op(
                spec.name, {"core": rng.choice(cores[1:]), "target": wild_value(rng, spec.fields["target"])}
            )
        producers, consumers = (rng.sample(cores, rng.randint(1, len(cores))) for _ in range(2))
        return Exchange(tuple(producers), tuple(consumers))


def random_sketch(machine: Machine, seed: int, size: int, only: Sequence[str] = ()) -> Sketch:
    """About `size` statements. With `only`, the units' work is of those instructions."""
    rng = Random(seed)
    generator = _Generator(machine, rng, size, only)
    memory, steps = generator.memory, tuple(generator.steps())
    constants, skewed = len(memory.segments[CONSTANT_SEGMENT][0]), rng.random() < 0.7
    return Sketch(
        steps,
        memory.tensors,
        memory.image,
        constants,
        memory.scratch_bytes,
        rng.getrandbits(32),
        skewed,
        generator.work.streams,
    )
