"""Runs commands on the matrix or vector unit, against a scratchpad model that withholds its banks.

Every byte that no command may read is X, as is a read port outside its one cycle.
"""

import json
import os
from collections import deque
from dataclasses import dataclass, field

import numpy as np
from cocotb.clock import Clock
from cocotb.triggers import ClockCycles, FallingEdge
from cocotb.types import LogicArray

from tilewright.golden.machine.core import Core
from tilewright.hw.ports import READ_LATENCY, command_layout
from tilewright.isa.binary.encoding import Instruction, illegality, with_defaults
from tilewright.isa.footprint import footprints
from tilewright.isa.spec.loader import load_machine

READ_PORTS = {"matrix": ("inputs", "weights", "params"), "vector": ("a", "b")}
FLAGS = {"matrix": ("mac_busy", "weight_stall", "drain_stall"), "vector": ()}
PATIENCE_CYCLES = 20_000


def environment(machine, tests, *, spec=None):
    """What a simulation needs to rebuild `machine` and to run the cocotb tests that match `tests`."""
    options = {"settings": machine.arch.settings, "spec": spec and str(spec)}
    return {"BENCH_MACHINE": json.dumps(options), "COCOTB_TEST_FILTER": tests}


def bench_machine():
    return load_machine(**json.loads(os.environ["BENCH_MACHINE"]))


def complete(machine, name, **fields):
    spec = machine.instructions[name]
    values = with_defaults(spec, fields)
    assert illegality(spec, values) is None
    return Instruction(name, values)


async def start(dut):
    """Starts the clock and resets; returns at a falling edge."""
    Clock(dut.clk, 10, "ns", impl="gpi").start()
    dut.rst.value = 1
    await ClockCycles(dut.clk, 2)
    await FallingEdge(dut.clk)
    dut.rst.value = 0


@dataclass
class Timeline:
    """The cycles at which things happened."""

    accepted: list = field(default_factory=list)
    retired: list = field(default_factory=list)
    flags: dict = field(default_factory=dict)
    reads: dict = field(default_factory=dict)


class UnitBench:
    def __init__(self, dut, machine, unit, seed):
        self.dut, self.machine, self.unit = dut, machine, unit
        self.rng = np.random.default_rng(seed)
        self.sram = self.rng.integers(0, 256, machine.arch.sram_bytes, np.uint8)
        # Commands of a unit that overlaps them must not depend on each other, so there writes are dropped.
        self._keeps_writes = not machine.units[unit].overlaps
        self._defined = np.zeros(len(self.sram), bool)
        self._layout = command_layout(machine, unit)

    async def run(self, instructions, *, stall=0.0):
        """Checks every write of every command, in order. A port loses its bank with probability `stall`."""
        dut, expected = self.dut, self._predict(instructions)
        dut.command__valid.value = 0
        await start(dut)
        timeline = Timeline(
            flags={name: [] for name in FLAGS[self.unit]}, reads={name: [] for name in READ_PORTS[self.unit]}
        )
        in_flight = {name: deque([None] * READ_LATENCY) for name in timeline.reads}
        waiting, written, cycle = deque(instructions), [], 0
        while len(timeline.retired) < len(instructions):
            assert cycle < max(timeline.retired, default=0) + PATIENCE_CYCLES, "the unit hangs"
            if self._offer(waiting):
                timeline.accepted.append(cycle)
            for name, lines in in_flight.items():
                if self._serve_read(name, lines, stall):
                    timeline.reads[name].append(cycle)
            written += self._take_write(stall)
            if dut.retire.value:
                index = len(timeline.retired)
                assert written == expected[index], f"command {index}: {instructions[index]}"
                timeline.retired.append(cycle)
                written = []
            for name, cycles in timeline.flags.items():
                if getattr(dut, name).value:
                    cycles.append(cycle)
            await FallingEdge(dut.clk)
            cycle += 1
        return timeline

    def _predict(self, instructions):
        core, expected = Core(self.machine), []
        core.sram[:] = self.sram
        for instruction in instructions:
            places = footprints(self.machine.instructions[instruction.name], instruction.fields)
            for place in places.values():
                if not place.writes:
                    self._defined[place.addresses()] = True
            data = core.execute(instruction).tolist()
            expected.append(list(zip(places["d"].addresses().tolist(), data, strict=True)) if data else [])
            if not self._keeps_writes:
                core.sram[:] = self.sram
        return expected

    def _offer(self, waiting):
        """Fields that the instruction lacks, and the payload outside a handshake, are random."""
        dut = self.dut
        accepts = bool(waiting) and bool(dut.command__ready.value)
        dut.command__valid.value = bool(waiting)
        payload = int.from_bytes(self.rng.bytes(self._layout.size // 8 + 1)) % (1 << self._layout.size)
        if accepts:
            instruction = waiting.popleft()
            values = {"opcode": self.machine.instructions[instruction.name].opcode, **instruction.fields}
            for name, value in values.items():
                place = self._layout[name]
                mask = (1 << place.width) - 1 << place.offset
                payload = payload & ~mask | value << place.offset & mask
        dut.command__payload.value = payload
        return accepts

    def _serve_read(self, name, lines, stall):
        valid, address, ready, data = (
            getattr(self.dut, f"{name}__{wire}") for wire in ("valid", "address", "ready", "data")
        )
        ready.value = grants = self.rng.random() >= stall
        granted = grants and bool(valid.value)
        lines.append(self._line(int(address.value)) if granted else None)
        data.value = LogicArray(lines.popleft() or "X" * len(data))
        return granted

    def _line(self, address):
        places = (address + np.arange(self.machine.arch.line_bytes)[::-1]) % len(self.sram)
        return "".join(f"{self.sram[at]:08b}" if self._defined[at] else "X" * 8 for at in places)

    def _take_write(self, stall):
        dut, line_bytes = self.dut, self.machine.arch.line_bytes
        dut.write__ready.value = grants = self.rng.random() >= stall
        if not (grants and dut.write__valid.value):
            return []
        bits = str(dut.write__payload.value)
        data, mask, address = (
            bits[: 8 * line_bytes],
            bits[8 * line_bytes : 9 * line_bytes],
            bits[9 * line_bytes :],
        )
        written = [
            (int(address, 2) + lane, int(data[8 * (line_bytes - 1 - lane) :][:8], 2))
            for lane in range(line_bytes)
            if int(mask[-1 - lane])
        ]
        if self._keeps_writes:
            for at, value in written:
                self.sram[at] = value
        return written
