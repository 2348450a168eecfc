"""Deals a sketch's steps out to the cores, with the spawns, exchanges and first loads that they need."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from tilewright.isa.binary.encoding import with_defaults
from tilewright.isa.machine import Machine
from tilewright.verification.fuzz.programs.sketch import Exchange, Op, Sketch, Statement, with_action
from tilewright.verification.fuzz.programs.touches import SCRATCHPAD, Touch, conflict, touches

#: The `target` of the spawn that starts a core.
ENTRY = -1
# A longer gap between two operands is not worth loading.
_GAP_BUS_WORDS = 16


class _Cores:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self.statements: dict[int, list[Statement]] = {0: []}
        self.reads: dict[int, list[Touch]] = defaultdict(list)
        self._unannounced: dict[tuple[int, int], list[Touch]] = defaultdict(list)

    def of(self, core: int) -> list[Statement]:
        if core not in self.statements:
            spawn = with_action(self._machine, "spawn").name
            self.statements[0].append(Op(spawn, {"core": core, "target": ENTRY}))
        return self.statements.setdefault(core, [])

    def add(self, core: int, statement: Statement) -> None:
        if isinstance(statement, Op) and self._machine.instructions[statement.name].action == "spawn":
            self.of(statement.fields["core"])  # This one is to have no effect.
        touched = list(touches(self._machine, statement, {}))
        self.reads[core] += [t for t in touched if t.memory == SCRATCHPAD and not t.writes]
        shared = [t for t in touched if t.memory != SCRATCHPAD]
        others = [other for other in range(self._machine.arch.cores) if other != core]
        if producers := tuple(other for other in others if conflict(self._unannounced[other, core], shared)):
            self.exchange(Exchange(producers, (core,)))
        for other in others:
            self._unannounced[core, other] += shared
        self.of(core).append(statement)

    def exchange(self, exchange: Exchange) -> None:
        for cores, peers, unit, field in (
            (exchange.producers, exchange.consumers, "store", "to_cores"),
            (exchange.consumers, exchange.producers, "load", "from_cores"),
        ):
            name = with_action(self._machine, "sync", unit, field).name
            for core in (*cores, *peers):
                self.of(core)
            for core in cores:
                self.of(core).append(Op(name, {field: sum(1 << peer for peer in peers)}))
        self._unannounced |= {
            (producer, consumer): [] for producer in exchange.producers for consumer in exchange.consumers
        }


def deal(machine: Machine, sketch: Sketch) -> dict[int, list[Statement]]:
    """Each core first loads all that it may read, as the scratchpad is undefined at power-up."""
    cores = _Cores(machine)
    for core, statement in sketch.steps:
        if isinstance(statement, Exchange):
            cores.exchange(statement)
        else:
            cores.add(core, statement)
    halt = Op(machine.halt.name, {})
    for statements in cores.statements.values():
        if not (statements and isinstance(statements[-1], Op) and statements[-1].name == halt.name):
            statements.append(halt)
    return {
        core: [*_first_loads(machine, sketch, cores.reads[core]), *statements]
        for core, statements in cores.statements.items()
    }


def _first_loads(machine: Machine, sketch: Sketch, reads: Sequence[Touch]) -> Iterator[Op]:
    spec, period = with_action(machine, "load", "load"), sketch.tensors[sketch.image].size
    merged: list[list[int]] = []
    for start, stop in sorted((touch.start, touch.stop) for touch in reads):
        if merged and start <= merged[-1][1] + _GAP_BUS_WORDS * machine.arch.bus_bytes:
            merged[-1][1] = max(merged[-1][1], stop)
        else:
            merged.append([start, stop])
    for start, stop in merged:
        while start < min(stop, machine.arch.sram_bytes):
            size = min(stop - start, period - start % period)
            fields = {"segment": sketch.image, "offset": start % period, "sram": start, "size": size}
            yield Op(spec.name, with_defaults(spec, fields))
            start += size
