"""The ways to harm a run. None says what must come of it: that is the golden model's to find."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from tilewright.golden.machine.sequencer import Issued
from tilewright.isa.binary import encoding
from tilewright.isa.binary.encoding import Instruction
from tilewright.isa.machine import WORD_BITS, WORD_BYTES, Field, Machine
from tilewright.isa.numbers import ceil_div
from tilewright.isa.spec.hardware_contract import UNPACK_FAULT
from tilewright.verification.fuzz.faults.target import Scene, Target

_TOKENS_IN_A_ROUND = 64


def _failing(target: Target, address: int) -> Scene:
    word = target.machine.arch.bus_bytes
    start = address - address % word
    return target.under(failing=range(start, start + word * int(target.rng.choice([1, 1, 3, 40]))))


def fetch_error(target: Target) -> Scene:
    victim = target.victim()
    # The word after an instruction may be one that is fetched and never used.
    word = victim.pc + int(target.rng.integers(victim.words + 1))
    return _failing(target, target.job.segments[0].base + word * WORD_BYTES)


def _copy_error(target: Target, action: str) -> Scene:
    places = target.victim(lambda issued: issued.spec.unit == action and issued.places).places.values()
    addresses = next((place.addresses() for place in places if place.space == "external"), [0])
    return _failing(
        target, int(target.rng.choice([addresses[0], addresses[-1], target.rng.choice(addresses)]))
    )


def damaged_stream(target: Target) -> Scene:
    """A bit flips, bytes are overwritten, or the instruction names a stream that is too short."""
    victim, rng = target.victim(lambda issued: issued.spec.action == "unpack"), target.rng
    if victim.spec.action != "unpack":
        return flip(target)
    source, memory = victim.places["source"], target.job.memory.copy()
    start = int(rng.integers(source.base, source.end))
    if (kind := rng.integers(3)) == 0:
        return _with_field(target, victim, "size", max(start - source.base, 1))
    memory[start : start + 1 if kind == 1 else source.end] ^= 1 << int(rng.integers(8))
    return Scene(replace(target.job, memory=memory), target.conditions)


def missing_memory(target: Target) -> Scene:
    """Memory ends within the program, which lies last."""
    end = target.job.segments[0].base + target.victim().pc * WORD_BYTES
    return Scene(replace(target.job, memory=target.job.memory[: end + -end % 64]), target.conditions)


def stall(target: Target) -> Scene:
    start = target.cycle()
    return target.under(stuck=range(start, start + int(target.rng.integers(20, 1500))))


def stuck_bus(target: Target) -> Scene:
    """It moves again only after the cycle limit, so that the machine can finish its bursts."""
    start = target.cycle()
    limit = start + int(target.rng.integers(1, 1000))
    return target.under(stuck=range(start, limit + int(target.rng.integers(50, 300))), cycle_limit=limit)


def _reset(target: Target, name: str) -> Scene:
    """Half of the time the bus is stuck around it."""
    cycle, before, after = target.cycle(), *map(int, target.rng.integers(1, 100, 2))
    stuck = range(max(cycle - before, 1), cycle + after) if target.rng.integers(2) else range(0)
    return target.under(stuck=stuck, **{name: cycle})


def illegal_opcode(target: Target) -> Scene:
    victim, opcode = target.victim(), target.machine.header["opcode"]
    unused = sorted(set(range(1 << opcode.bits)) - set(target.machine.by_opcode)) or [0]
    header = int(target.rng.integers(1 << WORD_BITS)) & ~((1 << opcode.bits) - 1 << opcode.at)
    header |= int(target.rng.choice(unused)) << opcode.at
    return target.overwritten(victim.pc, header.to_bytes(WORD_BYTES, "little"))


def _with_field(target: Target, victim: Issued, name: str, value: int) -> Scene:
    written = target.written(victim)
    return target.changed(victim, replace(written, fields={**written.fields, name: value}))


def _illegal_values(field: Field) -> list[int]:
    lowest = -(1 << field.bits - 1) if field.signed else 0
    held, legal = range(lowest, lowest + (1 << field.bits)), range(field.low, field.high + 1)
    return [
        value for value in (field.low - 1, field.high + 1, held[-1]) if value in held and value not in legal
    ]


def illegal_field(target: Target) -> Scene:
    victim = target.victim(lambda issued: any(map(_illegal_values, issued.spec.fields.values())))
    choices = [(name, value) for name, f in victim.spec.fields.items() for value in _illegal_values(f)]
    return (
        _with_field(target, victim, *choices[target.rng.integers(len(choices))]) if choices else flip(target)
    )


def random_words(target: Target) -> Scene:
    victim = target.victim()
    pc, count = victim.pc + int(target.rng.integers(victim.words)), int(target.rng.choice([1, 1, 2, 8]))
    return target.overwritten(pc, target.rng.bytes(count * WORD_BYTES))


def flip(target: Target) -> Scene:
    """One bit, which often leaves the instruction legal."""
    victim = target.victim()
    start = victim.pc * WORD_BYTES
    bit = int(target.rng.integers(WORD_BITS * (victim.words if target.rng.integers(4) else 1)))
    code = bytearray(target.job.code)
    code[start + bit // 8] ^= 1 << bit % 8
    return target.with_code(bytes(code))


def _beyond(target: Target, space: str) -> Scene:
    """Moves an access so that it ends just beyond its memory, or now and then just within it."""

    def movable(issued: Issued) -> list[tuple[str, str]]:
        accesses = (a for a in issued.spec.accesses if a.name in issued.places and a.space == space)
        return [(a.name, name) for a in accesses for name in a.base.variables]

    victim = target.victim(movable)
    if not (choices := movable(victim)):
        return flip(target)
    (access, name), end = choices[target.rng.integers(len(choices))], target.machine.arch.sram_bytes
    if space == "external":
        segment = target.job.segments[victim.instruction.fields["segment"]]
        end = segment.base + segment.length
    value = target.written(victim).fields[name] + end - victim.places[access].end
    value += int(target.rng.choice([0, 1, 1, 1, 64]))
    return _with_field(target, victim, name, value % (1 << victim.spec.fields[name].bits))


def read_only(target: Target) -> Scene:
    """A segment to which the program stores is given as read-only."""
    number = target.victim(lambda issued: issued.spec.action == "store").instruction.fields.get("segment")
    segments = [replace(s, writable=s.writable and n != number) for n, s in enumerate(target.job.segments)]
    return Scene(replace(target.job, segments=tuple(segments)), target.conditions)


def cut_program(target: Target) -> Scene:
    victim = target.victim()
    return target.with_code(
        target.job.code[: victim.pc * WORD_BYTES + int(target.rng.integers(victim.words * WORD_BYTES))]
    )


def deep_loops(target: Target) -> Scene:
    loop, depth = target.machine.instructions[target.named("loop")], target.machine.limits.loop_depth + 1

    def nest(start: int) -> list[Instruction]:
        outer = Instruction(loop.name, {"count": 2, "end": start + depth * loop.words})
        return [outer] * depth

    return target.diverted(nest)


def endless_loop(target: Target) -> Scene:
    return target.diverted(lambda start: [Instruction(target.named("branch"), {"target": start})])


def lost_token(target: Target) -> Scene:
    victim = target.victim(
        lambda issued: issued.instruction.signal or issued.instruction.fields.get("to_cores")
    )
    if victim.instruction.fields.get("to_cores"):
        return _with_field(target, victim, "to_cores", 0)
    return target.changed(victim, replace(target.written(victim), signal=frozenset()))


def lost_wait(target: Target) -> Scene:
    """Mostly a race."""
    victim = target.victim(lambda issued: issued.instruction.wait)
    return target.changed(victim, replace(target.written(victim), wait=frozenset()))


def many_tokens(target: Target) -> Scene:
    """Just as many as overflow an empty event, between two units or two cores."""
    machine, rng = target.machine, target.rng
    producer, consumer = map(str, rng.choice(list(machine.units), 2))
    give = Instruction(target.named("sync", producer), signal=frozenset({consumer}))
    for spec in machine.instructions.values():
        if "to_cores" in spec.fields and rng.integers(2):
            give = Instruction(spec.name, {"to_cores": 1 << int(rng.integers(machine.arch.cores))})
    loop, rounds = (
        machine.instructions[target.named("loop")],
        ceil_div(1 << machine.limits.event_bits, _TOKENS_IN_A_ROUND),
    )

    def tokens(start: int) -> list[Instruction]:
        end = start + loop.words + _TOKENS_IN_A_ROUND * encoding.length(machine, give)
        return [Instruction(loop.name, {"count": rounds, "end": end}), *[give] * _TOKENS_IN_A_ROUND]

    return target.diverted(tokens)


INJECTIONS: Mapping[str, Callable[[Target], Scene]] = {
    "fetch_error": fetch_error,
    "load_error": lambda target: _copy_error(target, "load"),
    "store_error": lambda target: _copy_error(target, "store"),
    "missing_memory": missing_memory,
    "stall": stall,
    "stuck_bus": stuck_bus,
    "cycle_limit": lambda target: target.under(cycle_limit=target.cycle()),
    "reset_pin": lambda target: _reset(target, "reset_at"),
    "soft_reset": lambda target: _reset(target, "abandon_at"),
    "illegal_opcode": illegal_opcode,
    "illegal_field": illegal_field,
    "random_words": random_words,
    "flip": flip,
    "beyond_scratchpad": lambda target: _beyond(target, "sram"),
    "beyond_segment": lambda target: _beyond(target, "external"),
    "read_only": read_only,
    "cut_program": cut_program,
    "deep_loops": deep_loops,
    "endless_loop": endless_loop,
    "lost_token": lost_token,
    "lost_wait": lost_wait,
    "many_tokens": many_tokens,
    "damaged_stream": damaged_stream,
}


def injections_of(machine: Machine) -> list[str]:
    """Those that mean something on the machine."""
    return [name for name in INJECTIONS if name != "damaged_stream" or UNPACK_FAULT in machine.faults]
