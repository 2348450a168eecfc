"""Simpler sketches, boldest first. Each has fewer statements, or fields nearer to their plainest values."""

from collections.abc import Iterator
from dataclasses import replace
from typing import TypeVar

from tilewright.isa.binary.encoding import illegality
from tilewright.isa.binary.program import SCRATCH_SEGMENT
from tilewright.isa.machine import Machine
from tilewright.verification.fuzz.programs.fields import roles_of
from tilewright.verification.fuzz.programs.sketch import Exchange, Loop, Op, Sketch, Statement, ops_in

T = TypeVar("T")


def smaller_sketches(machine: Machine, sketch: Sketch) -> Iterator[Sketch]:
    steps = sketch.steps
    for fewer in _with_runs_removed(steps):
        yield replace(sketch, steps=fewer)
    if sketch.skewed:
        yield replace(sketch, skewed=False)
    if any(core for core, _ in steps):
        yield replace(sketch, steps=tuple((0, s) for _, s in steps if not isinstance(s, Exchange)))
    segments = {op.fields.get("segment") for op in ops_in([statement for _, statement in steps])}
    if sketch.scratch_bytes and SCRATCH_SEGMENT not in segments:
        yield replace(sketch, scratch_bytes=0)
    for at, (core, statement) in enumerate(steps):
        for simpler in () if isinstance(statement, Exchange) else _in_place_of(machine, statement):
            yield replace(sketch, steps=(*steps[:at], *((core, s) for s in simpler), *steps[at + 1 :]))


def _with_runs_removed(items: tuple[T, ...]) -> Iterator[tuple[T, ...]]:
    length = len(items)
    while length:
        for start in reversed(range(0, len(items), length)):
            yield items[:start] + items[start + length :]
        length //= 2


def _in_place_of(machine: Machine, statement: Statement) -> Iterator[tuple[Statement, ...]]:
    if isinstance(statement, Op):
        yield from ((op,) for op in _simpler_ops(machine, statement))
        return
    body, head = statement.body, statement.head
    yield body
    for fewer in _with_runs_removed(body):
        yield (replace(statement, body=fewer),)
    if head.patches:
        yield (replace(statement, head=replace(head, patches=())),)
    if isinstance(statement, Loop) and (count := head.fields["count"]) > 1:
        yield (replace(statement, head=replace(head, fields={**head.fields, "count": (count + 1) // 2})),)
    for at, inner in enumerate(body):
        for simpler in _in_place_of(machine, inner):
            yield (replace(statement, body=(*body[:at], *simpler, *body[at + 1 :])),)


def _simpler_ops(machine: Machine, op: Op) -> Iterator[Op]:
    if op.after:
        yield replace(op, after=())
    for fewer in _with_runs_removed(op.patches):
        yield replace(op, patches=fewer)
    spec, counts = machine.instructions[op.name], roles_of(machine, op.name).counts
    if spec.unit == "sequencer":
        return  # Its fields decide what the registers hold and where the program goes.
    plainest = {name: f.default for name, f in spec.fields.items() if f.default is not None}
    plainest |= {name: spec.fields[name].low for name in counts}
    changes = tuple(item for item in plainest.items() if op.fields.get(item[0], item[1]) != item[1])
    candidates = [
        {**dict(changes), **{n: op.fields[n] for n, _ in kept}} for kept in _with_runs_removed(changes)
    ]
    candidates += [{name: op.fields[name] // 2} for name in counts if op.fields[name] > 3]
    for candidate in candidates:
        if not illegality(spec, fields := {**op.fields, **candidate}):
            yield replace(op, fields=fields)
