"""One simulator process, which runs job after job on the same machine."""

import json
import os
import re
import select
import shutil
import subprocess
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np

from tilewright.files import replacing
from tilewright.isa.binary.encoding import extract
from tilewright.isa.errors import InputError
from tilewright.isa.execution import Job, Outcome, queue_names, unit_of
from tilewright.isa.machine import Machine
from tilewright.isa.resources import check_room, temporary_folder, working_in
from tilewright.sim.build import Build
from tilewright.sim.design import build_testbench
from tilewright.sim.errors import RuleViolation, SimulationError
from tilewright.sim.launch import LOG_NAME, check_results, random_power_up, started, watchdog
from tilewright.sim.plan import Conditions, host_plan, testbench_settings
from tilewright.sim.progress import Progress, wait_for
from tilewright.sim.tools import find_simulator
from tilewright.sim.trace import RETIREMENT, read_trace

#: The fault of a run that `Conditions` cut short.
RESET = "reset"

_DRIVER = "tilewright.sim.driver"
_HEARTBEAT_CYCLES = 256
_POLL_SECONDS = 0.1


class Simulation:
    """A context that simulates the generated accelerator, the Verilog in `rtl`, or a `build` of `tb.v`.

    As in hardware, each run finds the scratchpad as the last one left it. After a `SimulationError` the next
    run starts a new process. `seed` picks the stalls, and what the memories hold at power-up. Without
    `writes`, traces have only retirements. `keep` copies files of the simulator's, such as `waveform.vcd`, as
    its process ends.
    """

    def __init__(
        self,
        machine: Machine,
        *,
        simulator: str = "verilator",
        rtl: Path | None = None,
        build: Build | None = None,
        seed: int = 0,
        writes: bool = True,
        plusargs: Sequence[str] = (),
        keep: Mapping[str, Path] | None = None,
    ) -> None:
        self.machine, self._rtl, self._writes, self._keep = machine, rtl, writes, keep or {}
        self._build = build or build_testbench(
            machine, find_simulator(simulator), rtl, waves="waveform.vcd" in self._keep
        )
        noise = int(np.random.default_rng(seed).integers(1, 1 << 31))
        self._plusargs = [*plusargs, f"+noise={noise}", *random_power_up(self._build, noise)]
        self._stack, self._consumed = ExitStack(), Counter[str]()
        self._process: subprocess.Popen[bytes] | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *details: object) -> None:
        try:
            if self._process and kind is None:
                with working_in(self._folder):
                    os.write(self._plans, b"null\n")
                    wait_for(self._process, watchdog(lambda: 0))
                    self._ended()
        finally:
            self._close()

    def run(
        self, job: Job, conditions: Conditions | None = None, *, instructions: int | None = None
    ) -> Outcome:
        """Progress is shown against `instructions`, if given."""
        conditions = conditions or Conditions()
        settings = testbench_settings(self.machine, job, conditions)
        try:
            if self._process is None:
                self._folder = self._stack.enter_context(temporary_folder("run"))
            with working_in(self._folder):
                if self._process is None:
                    self._start(settings)
                with (self._folder / "memory.bin").open("wb") as file:
                    file.write(np.ascontiguousarray(job.memory).data)
                    file.truncate(settings["readable_bytes"])
                plan = host_plan(self.machine, job, conditions) | {"settings": settings}
                os.write(self._plans, json.dumps(plan).encode() + b"\n")
                return self._outcome(job, self._answer(instructions))
        except BaseException:
            self._close()
            raise

    def _start(self, settings: Mapping[str, int]) -> None:
        stack, folder = self._stack, self._folder
        for name in ("memory.bin", "heartbeat"):
            (folder / name).touch()
        for queue in () if self._writes else queue_names(self.machine):
            (folder / f"{queue}.writes").symlink_to(os.devnull)
        self._plans, self._answers = (self._pipe(name) for name in ("plans", "answers"))
        plusargs = [*self._plusargs, *(f"+{name}={value}" for name, value in settings.items())]
        # With pytest installed, cocotb would import it and its plugins only to rewrite assertions.
        env = {"COCOTB_REWRITE_ASSERTION_FILES": ""}
        self._process = stack.enter_context(started(self._build, _DRIVER, folder, env=env, plusargs=plusargs))

    def _pipe(self, name: str) -> int:
        """Opened both ways, a named pipe does not wait for its other end."""
        os.mkfifo(self._folder / name)
        descriptor = os.open(self._folder / name, os.O_RDWR)
        self._stack.callback(os.close, descriptor)
        return descriptor

    def _close(self) -> None:
        self._process, self._consumed = None, Counter()
        self._stack.close()

    def _answer(self, instructions: int | None) -> dict[str, Any]:
        assert self._process
        progress, check = (
            Progress("RTL", lambda: self._state(instructions)),
            watchdog(lambda: self._grown("heartbeat")),
        )
        text = b""
        while not text.endswith(b"\n"):
            if select.select([self._answers], [], [], _POLL_SECONDS)[0]:
                text += os.read(self._answers, 1 << 16)
            elif self._process.poll() is not None:
                self._ended()
                raise SimulationError("the simulation ended before its run did")
            progress.tick()
            check()
        return dict(json.loads(text))

    def _ended(self) -> None:
        """Keeps the files that are wanted, and raises if the process ended badly."""
        assert self._process
        for name, target in self._keep.items():
            if (self._folder / name).exists():
                check_room(self._folder)
                with replacing(target) as file, (self._folder / name).open("rb") as made:
                    shutil.copyfileobj(made, file)
        said = (self._folder / LOG_NAME).read_text(errors="replace")
        if violation := re.search(r"VIOLATION in cycle (\d+): (.*)", said):
            raise RuleViolation(violation[2].strip(), int(violation[1]))
        check_results(_DRIVER, self._folder, self._process.returncode)

    def _grown(self, name: str) -> int:
        return (self._folder / name).stat().st_size - self._consumed[name]

    def _state(self, instructions: int | None) -> str:
        state = f"cycle {self._grown('heartbeat') * _HEARTBEAT_CYCLES:,}"
        retired = (
            sum(self._grown(log.name) for log in self._folder.glob("*.retirements")) // RETIREMENT.itemsize
        )
        # The logs are buffered, so they say nothing at first.
        return (
            f"{state}, {retired / instructions:.0%} of the instructions"
            if instructions and retired
            else state
        )

    def _outcome(self, job: Job, answer: Mapping[str, Any]) -> Outcome:
        machine, arch = self.machine, self.machine.arch
        if answer["identity"] != machine.identity:
            raise (InputError if self._rtl else SimulationError)(
                f"{self._rtl or 'the RTL'} is of another machine: its identity is "
                f"{answer['identity']:#010x}, and that of {arch.name} is {machine.identity:#010x}; give the "
                "--arch, --set and --spec that it was generated with"
            )
        word, fault_pc, *counts = answer["registers"]
        status = {name: extract(field, word) for name, field in machine.registers["status"].fields.items()}
        names = {0: None, **{fault.code: name for name, fault in machine.faults.items()}}
        fault = names.get(status["fault"], f"unknown fault {status['fault']}") if status["done"] else RESET
        counters = dict(zip(machine.counters, counts, strict=True))
        trace = {
            queue: read_trace(
                self._folder,
                queue,
                self._consumed,
                line_bytes=arch.bus_bytes if unit_of(queue) == "store" else arch.line_bytes,
                wrap=1 << 32 if unit_of(queue) == "store" else arch.sram_bytes,
                # The cycle before the interrupt is the last that the counter saw.
                start_time=answer["irq_time"] - 1 - counters["cycles"],
                cycles=counters["cycles"],
                faulted=fault is not None,
            )
            for queue in queue_names(machine)
        }
        self._consumed = Counter({path.name: path.stat().st_size for path in self._folder.iterdir()})
        memory = np.fromfile(self._folder / "memory.bin", np.uint8, len(job.memory))
        return Outcome(memory, trace, fault, fault_pc if fault else 0, counters, status["core"])
