"""What the fixture `tilewright_bench` gives a pytest test."""

import json
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import tilewright
from tilewright.files import File, read_bytes
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.report import Verification
from tilewright.sim.build import build
from tilewright.sim.design import accelerator_verilog
from tilewright.sim.errors import SimulationError
from tilewright.sim.launch import LOG_NAME, launch
from tilewright.sim.own_rtl import Rtl, as_one_file
from tilewright.sim.tools import find_simulator
from tilewright.testing.golden import VARIABLE


@dataclass(frozen=True)
class Bench:
    """`tests` is the file of the cocotb tests, and `folder` gets the logs. The rest is as the options."""

    tests: File
    folder: Path
    simulator: str = "verilator"
    arch: File | None = None
    settings: Sequence[str] = ()
    spec: File | None = None

    def using(self, **changes: Any) -> "Bench":
        """A bench with other values of these fields."""
        return replace(self, **changes)

    @cached_property
    def machine(self) -> Machine:
        return tilewright.load_machine(**self._choice)

    def generated(self) -> Path:
        """A file with the generated `tilewright_top`, for a design that has it inside."""
        path = self.folder / "tilewright_top.v"
        path.write_text(accelerator_verilog(self.machine), encoding="utf-8")
        return path

    def run(
        self,
        rtl: Rtl,
        top: str = "tilewright_top",
        *,
        only: Sequence[str] = (),
        env: Mapping[str, str] | None = None,
    ) -> None:
        """Runs the cocotb tests, or those named in `only`, on the module `top`. At least one must run."""
        __tracebackhide__ = True
        verilog, tests = as_one_file(rtl), Path(self.tests).resolve()
        if verilog is None:
            raise InputError("give the Verilog to simulate; `generated()` is that of the accelerator")
        _ = self.machine  # A mistake in its options is reported here, not from within the simulator.
        text = read_bytes(verilog).decode(errors="replace")
        built = build(find_simulator(self.simulator), {"design.v": text}, top)
        variables = {VARIABLE: json.dumps(self._choice), **(env or {})}
        if names := [only] if isinstance(only, str) else only:
            variables["COCOTB_TEST_FILTER"] = rf"\.({'|'.join(map(re.escape, names))})(/|$)"
        folder = Path(tempfile.mkdtemp(prefix="cocotb-", dir=self.folder))
        try:
            launch(built, tests.stem, folder, env=variables, import_from=[tests.parent])
        except SimulationError as error:
            raise AssertionError(f"{error}\nThe whole log is {folder / LOG_NAME}") from None

    def verify(self, source: File, rtl: Rtl, **options: Any) -> Verification:
        """As `tilewright.verify`, but a mismatch or a fault fails the test."""
        __tracebackhide__ = True
        options = {"keep": self.folder / "mismatch", "waveform": False, **options}
        found = tilewright.verify(source, self.machine, simulator=self.simulator, rtl=rtl, **options)
        if problem := found.mismatch or found.report.fault:
            raise AssertionError(str(problem) + f"\nreplay: {found.replay}" * bool(found.replay))
        return found

    @property
    def _choice(self) -> dict[str, Any]:
        """The simulator has another working folder."""
        arch, spec = (
            None if given is None else os.path.abspath(given) if os.path.isfile(given) else str(given)
            for given in (self.arch, self.spec)
        )
        return {"arch": arch, "settings": list(self.settings), "spec": spec}
