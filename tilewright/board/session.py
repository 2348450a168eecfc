"""Runs jobs on a board."""

import hashlib
import logging
import zlib
from collections.abc import Mapping
from types import TracebackType

import numpy as np

from tilewright.board.errors import LinkError
from tilewright.board.link import Link
from tilewright.board.ports import Port
from tilewright.isa.binary.encoding import extract, pack
from tilewright.isa.binary.program import CONSTANT_SEGMENT, PROGRAM_SEGMENT, SCRATCH_SEGMENT
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.isa.execution import MAX_CYCLE_LIMIT, Job, Outcome, Segment
from tilewright.isa.machine import WORD_BYTES, Machine
from tilewright.isa.spec.loader import generation_with_identity
from tilewright.report import BoardReport

log = logging.getLogger(__name__)

#: Memory is compared and sent in pieces of this size, so a cut link loses little and a time-out stays short.
_PIECE_BYTES = 1 << 16
_ALIGNMENT = 64


class Session:
    """An open link to a board that holds `machine`. Closing it closes the port.

    What the board's memory already holds is not sent again, so weights are sent once for many inputs.
    """

    def __init__(self, port: Port, machine: Machine) -> None:
        self.machine = machine
        self._bases: dict[bytes, int] = {}
        self._top = 0
        self._written: dict[int, int] = {}
        try:
            self.link = Link(port)
            self._check_identity()
        except BaseException:
            port.close()
            raise

    def __enter__(self) -> "Session":
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self.close()

    def close(self) -> None:
        self.link.port.close()

    def report(self) -> BoardReport:
        link = self.link
        return BoardReport(link.port.simulated, link.clock_hz / 1e6, link.sent_bytes, link.retries)

    def run(self, job: Job, *, cycle_limit: int, whole_memory: bool = False) -> Outcome:
        """There is no trace. Only the outputs are read back, unless the `whole_memory` is wanted."""
        if not 1 <= cycle_limit <= MAX_CYCLE_LIMIT:
            raise InputError(f"the cycle limit must be from 1 to {MAX_CYCLE_LIMIT}, not {cycle_limit}")
        base = self._place(job)
        # A host that was interrupted may have left a program running.
        self._command("reset")
        self._await_idle(0)
        for segment in job.segments:
            for start, piece in _pieces(job.memory, segment):
                self._send(base + start, piece)
        self._configure(job, base, cycle_limit)
        self._command("start")
        status = self._await_idle(cycle_limit)

        fields = self.machine.registers["status"].fields
        if not extract(fields["done"], status):
            raise LinkError("the board's accelerator stopped without finishing its run")
        code, names = (
            extract(fields["fault"], status),
            {f.code: name for name, f in self.machine.faults.items()},
        )
        fault = names.get(code, f"unknown fault {code}") if code else None
        memory = job.memory.copy()
        for number, segment in enumerate(job.segments):
            is_output = segment.writable and number != SCRATCH_SEGMENT
            for start, piece in _pieces(memory, segment) if is_output or whole_memory else ():
                if is_output or not self._holds(base + start, piece):
                    piece[:] = np.frombuffer(self.link.read(base + start, len(piece)), np.uint8)
        fault_pc = self.link.get(self._at("fault_pc"))[0] if fault else 0
        return Outcome(memory, {}, fault, fault_pc, self._counters(), extract(fields["core"], status))

    def _check_identity(self) -> None:
        (identity,) = self.link.get(self._at("identity"))
        if identity != self.machine.identity:
            known = generation_with_identity(identity)
            advice = (
                f"add --arch {known}" if known else "give the --arch, --set and --spec that it was built with"
            )
            raise InputError(
                f"the board on {self.link.port.name} holds {known or 'another machine'} "
                f"(identity {identity:#010x}), not {self.machine.arch.name} ({self.machine.identity:#010x}); "
                f"{advice}"
            )

    def _at(self, name: str, index: int = 0) -> int:
        register = self.machine.registers[name]
        return register.offset + index * register.stride

    def _command(self, name: str) -> None:
        self.link.set(self._at("command"), pack(self.machine.registers["command"].fields, {name: 1}))

    def _place(self, job: Job) -> int:
        """Each kernel keeps a place of its own while there is room, so that it spares the others' weights."""
        size = len(job.memory) + -len(job.memory) % _ALIGNMENT
        if size > self.link.memory_bytes:
            raise InputError(
                f"the program needs {size:,} bytes of memory; the board has {self.link.memory_bytes:,}"
            )
        digest = hashlib.sha256(repr(job.segments).encode())
        for segment in job.segments[PROGRAM_SEGMENT : CONSTANT_SEGMENT + 1]:
            digest.update(job.memory[segment.base : segment.base + segment.length].tobytes())
        key = digest.digest() + size.to_bytes(8, "little")
        if key not in self._bases:
            if self._top + size > self.link.memory_bytes:
                self._bases, self._top = {}, 0
            self._bases[key], self._top = self._top, self._top + size
        return self._bases[key]

    def _holds(self, address: int, piece: Array) -> bool:
        return self.link.checksum(address, len(piece)) == zlib.crc32(piece.tobytes())

    def _send(self, address: int, piece: Array) -> None:
        if self._holds(address, piece):
            return
        if not piece.any():
            self.link.clear(address, len(piece))
        else:
            if len(piece) >= _PIECE_BYTES // 8:
                log.info("Sending %s bytes to %#x", f"{len(piece):,}", address)
            self.link.write(address, piece.tobytes())
        if not self._holds(address, piece):
            raise LinkError(
                f"the board's memory does not keep what is written at {address:#x}; try a lower --clock"
            )

    def _configure(self, job: Job, base: int, cycle_limit: int) -> None:
        wanted = {self._at("config"): 0, self._at("freeze_at"): 0, self._at("cycle_limit"): cycle_limit}
        for index in range(self.machine.limits.segments):
            segment = job.segments[index] if index < len(job.segments) else Segment(-base, 0)
            values = {
                "base": base + segment.base,
                "length": segment.length,
                "writable": int(segment.writable),
            }
            wanted |= {self._at(f"segment_{name}", index): value for name, value in values.items()}
        changed = {at: value for at, value in wanted.items() if self._written.get(at) != value}
        self._written = {}
        for offset, run in _adjacent(changed).items():
            self.link.set(offset, *run)
        self._written = wanted

    def _await_idle(self, cycles: int) -> int:
        """Gives the status. The machine ends any run by its own limit, so waiting longer is in vain."""
        port, busy = self.link.port, self.machine.registers["status"].fields["busy"]
        deadline = port.now() + 1.1 * cycles / self.link.clock_hz + 4 * port.latency
        while True:
            late = port.now() > deadline
            (status,) = self.link.get(self._at("status"))
            if not extract(busy, status):
                return status
            if late:
                raise LinkError(
                    "the board's accelerator is still busy after its cycle limit; reset the board"
                )

    def _counters(self) -> dict[str, int]:
        offsets = [self._at("counter", index) for index in range(len(self.machine.counters))]
        runs = _adjacent(dict.fromkeys(offsets, 0))
        values = [value for offset, run in runs.items() for value in self.link.get(offset, len(run))]
        return dict(zip(self.machine.counters, values, strict=True))


def _pieces(memory: Array, segment: Segment) -> list[tuple[int, Array]]:
    end = segment.base + segment.length
    return [(at, memory[at : min(at + _PIECE_BYTES, end)]) for at in range(segment.base, end, _PIECE_BYTES)]


def _adjacent(values: Mapping[int, int]) -> dict[int, list[int]]:
    """Groups registers that can travel in one frame, by the offset of the first."""
    runs: dict[int, list[int]] = {}
    for offset in sorted(values):
        if offset - WORD_BYTES not in values:
            run = runs[offset] = []
        run.append(values[offset])
    return runs
