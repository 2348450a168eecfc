"""Runs a job on the RTL."""

import json
import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from tilewright.files import replacing
from tilewright.isa.encoding import extract, pack
from tilewright.isa.errors import InputError
from tilewright.isa.execution import (
    DEFAULT_CYCLE_LIMIT,
    MAX_CYCLE_LIMIT,
    Job,
    Outcome,
    Segment,
    queue_names,
    unit_of,
)
from tilewright.isa.machine import Machine
from tilewright.sim.design import build_testbench
from tilewright.sim.errors import RuleViolation, SimulationError
from tilewright.sim.launch import LOG_NAME, launch
from tilewright.sim.progress import Progress
from tilewright.sim.tools import find_simulator
from tilewright.sim.trace import RETIREMENT, read_trace

MEMORY_LATENCY = 32

# The sequencer may fetch to the end of the block in which a program ends.
_READ_BLOCK = 64
# Verilog's file offsets are signed 32-bit numbers.
_MAX_MEMORY = (1 << 31) - _READ_BLOCK
# Beats that may still be owed when the cycle limit strikes.
_DRAIN_BEATS = 20_000
_HEARTBEAT_CYCLES = 256


def run_rtl(
    machine: Machine,
    job: Job,
    *,
    simulator: str = "verilator",
    rtl: Path | None = None,
    waveform: Path | None = None,
    cycle_limit: int = DEFAULT_CYCLE_LIMIT,
    latency: int = MEMORY_LATENCY,
    stall: float = 0.0,
    seed: int = 0,
    writes: bool = True,
    instructions: int | None = None,
) -> Outcome:
    """Simulates the generated accelerator, or the Verilog in `rtl`, and can keep a VCD of the whole run.

    External memory answers after `latency` cycles, and holds up each AXI channel in a share `stall` of the
    cycles, chosen by `seed`. A run that reaches `cycle_limit` ends in the fault `timeout`.
    Without `writes`, the trace has only retirements. Progress is shown against `instructions`, if given.
    """
    with tempfile.TemporaryDirectory(prefix="tilewright-run-") as name:
        folder = Path(name)
        plusargs = _prepare(machine, job, folder, cycle_limit, latency, stall, seed)
        if waveform:
            plusargs["wave_first"] = 0
        for unit in () if writes else queue_names(machine):
            (folder / f"{unit}.writes").symlink_to(os.devnull)
        _simulate(machine, folder, simulator, rtl, plusargs, waveform, instructions)
        return _collect(machine, job, folder, rtl)


def record_waveform(
    machine: Machine,
    job: Job,
    waveform: Path,
    first: int,
    last: int,
    *,
    simulator: str = "verilator",
    rtl: Path | None = None,
    cycle_limit: int = DEFAULT_CYCLE_LIMIT,
) -> None:
    """Runs no further than cycle `last`, and writes a VCD that starts at cycle `first`."""
    with tempfile.TemporaryDirectory(prefix="tilewright-run-") as name:
        plusargs = _prepare(machine, job, Path(name), cycle_limit, MEMORY_LATENCY, 0.0, 0)
        plusargs |= {"wave_first": max(first, 0), "wave_last": last}
        _simulate(machine, Path(name), simulator, rtl, plusargs, waveform)


def _prepare(
    machine: Machine, job: Job, folder: Path, cycle_limit: int, latency: int, stall: float, seed: int
) -> dict[str, int]:
    """Writes the memory and the driver's plan, and returns the testbench's settings."""
    if not 1 <= cycle_limit <= MAX_CYCLE_LIMIT:
        raise InputError(f"the cycle limit must be from 1 to {MAX_CYCLE_LIMIT}, not {cycle_limit}")
    if not 1 <= latency <= 1_000_000 or not 0 <= stall < 1:
        raise InputError(f"latency must be from 1 to 1000000 and stall below 1, not {latency} and {stall}")
    if len(job.memory) > _MAX_MEMORY:
        raise InputError(f"the job needs {len(job.memory)} bytes; the simulated memory holds 2 GiB")
    readable = len(job.memory) + -len(job.memory) % max(_READ_BLOCK, machine.arch.bus_bytes)
    with (folder / "memory.bin").open("wb") as file:
        job.memory.tofile(file)
        file.truncate(readable)
    (folder / "plan.json").write_text(json.dumps(_plan(machine, job, cycle_limit)))
    (folder / "heartbeat").touch()
    stalls = min(round(stall * 64), 63)
    return {
        "bytes": len(job.memory),
        "readable_bytes": readable,
        "latency": latency,
        "stall": stalls,
        "noise": int(np.random.default_rng(seed).integers(1, 1 << 31)),
        "watchdog": cycle_limit + 4 * latency + _DRAIN_BEATS * 64 // (64 - stalls),
    }


def _plan(machine: Machine, job: Job, cycle_limit: int) -> dict[str, Any]:
    registers = machine.registers

    def at(name: str, index: int = 0) -> int:
        return registers[name].offset + index * registers[name].stride

    setup = [(at("config"), pack(registers["config"].fields, {"interrupt": 1}))]
    setup.append((at("cycle_limit"), int(cycle_limit)))
    # Unused segments are written too: their registers may lie in a RAM that no reset clears.
    for index in range(machine.limits.segments):
        segment = job.segments[index] if index < len(job.segments) else Segment(0, 0)
        values = {"base": segment.base, "length": segment.length, "writable": segment.writable}
        setup += [(at(f"segment_{name}", index), int(value)) for name, value in values.items()]
    return {
        "identity_at": at("identity"),
        "identity": machine.identity,
        "setup": setup,
        "start": (at("command"), pack(registers["command"].fields, {"start": 1})),
        "status_at": at("status"),
        "busy": pack(registers["status"].fields, {"busy": 1}),
        "reads": [at("status"), at("fault_pc"), *(at("counter", i) for i in range(len(machine.counters)))],
    }


def _simulate(
    machine: Machine,
    folder: Path,
    simulator: str,
    rtl: Path | None,
    plusargs: Mapping[str, int],
    waveform: Path | None,
    instructions: int | None = None,
) -> None:
    build = build_testbench(machine, find_simulator(simulator), rtl, waves=waveform is not None)
    progress = Progress("RTL", lambda: _state(folder, instructions))

    def heartbeats() -> int:
        progress.tick()
        return (folder / "heartbeat").stat().st_size

    failure = None
    try:
        launch(
            build,
            "tilewright.sim.driver",
            folder,
            # With pytest installed, cocotb would import it and its plugins only to rewrite assertions.
            env={"COCOTB_REWRITE_ASSERTION_FILES": ""},
            plusargs=[f"+{name}={value}" for name, value in plusargs.items()],
            progress=heartbeats,
        )
    except SimulationError as error:
        failure = error
    if waveform and (folder / "waveform.vcd").exists():
        with replacing(waveform) as file, (folder / "waveform.vcd").open("rb") as recorded:
            shutil.copyfileobj(recorded, file)
    said = (folder / LOG_NAME).read_text(errors="replace")
    if "wave_last" in plusargs and (folder / "waveform.vcd").exists():
        return  # The testbench ended the run on purpose, or at the violation that is to be seen.
    if violation := re.search(r"VIOLATION in cycle (\d+): (.*)", said):
        raise RuleViolation(violation[2].strip(), int(violation[1]))
    if failure:
        raise failure


def _state(folder: Path, instructions: int | None) -> str:
    state = f"cycle {(folder / 'heartbeat').stat().st_size * _HEARTBEAT_CYCLES:,}"
    retired = sum(log.stat().st_size for log in folder.glob("*.retirements")) // RETIREMENT.itemsize
    # The logs are buffered, so they say nothing at first.
    return f"{state}, {retired / instructions:.0%} of the instructions" if instructions and retired else state


def _collect(machine: Machine, job: Job, folder: Path, rtl: Path | None) -> Outcome:
    answer = json.loads((folder / "answer.json").read_text())
    if answer["identity"] != machine.identity:
        raise (InputError if rtl else SimulationError)(
            f"{rtl or 'the RTL'} is of another machine: its identity is {answer['identity']:#010x}, and that "
            f"of {machine.arch.name} is {machine.identity:#010x}; give the --arch, --set and --spec that it "
            "was generated with"
        )
    status, fault_pc, *counts = answer["registers"]
    code = extract(machine.registers["status"].fields["fault"], status)
    names = {fault.code: name for name, fault in machine.faults.items()}
    fault = names.get(code, f"unknown fault {code}") if code else None
    counters = dict(zip(machine.counters, counts, strict=True))
    arch = machine.arch
    trace = {
        unit: read_trace(
            folder,
            unit,
            line_bytes=arch.bus_bytes if unit_of(unit) == "store" else arch.line_bytes,
            wrap=1 << 32 if unit_of(unit) == "store" else arch.sram_bytes,
            # The cycle before the interrupt is the last that the counter saw.
            start_time=answer["irq_time"] - 1 - counters["cycles"],
            cycles=counters["cycles"],
            faulted=fault is not None,
        )
        for unit in queue_names(machine)
    }
    memory = np.fromfile(folder / "memory.bin", np.uint8, len(job.memory))
    return Outcome(
        memory,
        trace,
        fault,
        fault_pc if fault else 0,
        counters,
        extract(machine.registers["status"].fields["core"], status),
    )
