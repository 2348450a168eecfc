"""`verify` from a compiled program on: picks the oracle, compares, and keeps what shows a mismatch."""

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from tilewright.files import read_bytes
from tilewright.isa.binary.program import Program
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.report import Mismatch, Verification
from tilewright.runtime.backends import RunOptions
from tilewright.sim.plan import Conditions
from tilewright.sim.session import Simulation
from tilewright.sim.tools import find_simulator
from tilewright.verification.compare.check import Check
from tilewright.verification.compare.references import reference_for
from tilewright.verification.compare.reproducer import keep_reproducer, memory_flags, size_flags

if TYPE_CHECKING:
    from tilewright.board.session import Session
    from tilewright.fpga.board.description import Board
    from tilewright.sources.pto_program import Variant

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Request:
    """The arguments of `tilewright.verify`. `unfused` compiles the same source without fusion."""

    source: "Path | Program | Variant"
    simulator: str = "verilator"
    options: RunOptions = RunOptions()  # noqa: RUF009 (it is frozen)
    on_board: bool = False
    port: "str | Session | None" = None
    board: "Board | None" = None
    keep: str | os.PathLike[str] | None = None
    waveform: bool = True
    machine_flags: Sequence[str | Path] | None = None
    dims: Mapping[str, int] | None = None
    dtype: str | None = None
    signature: str | None = None
    disable: Sequence[str] = ()
    unfused: Callable[[], Program] | None = None
    simulation: Simulation | None = None
    conditions: Conditions = Conditions()  # noqa: RUF009 (it is frozen)


def verify_program(
    machine: Machine, program: Program, inputs: Sequence[Array], request: Request
) -> Verification:
    if request.on_board:
        from tilewright.board.connection import session_on
    elif request.simulation is None:
        find_simulator(request.simulator)
    reference = reference_for(machine, program, inputs, request.source, request.unfused, request.signature)
    with session_on(request.port, machine, request.board) if request.on_board else nullcontext() as session:
        check = Check(
            machine,
            program,
            inputs,
            request.simulator,
            request.options,
            session,
            request.simulation,
            request.conditions,
        )
        verification = check.compare(reference)
    mismatch = verification.mismatch
    if mismatch is None:
        return verification

    flags = [*(size_flags(machine) if request.machine_flags is None else request.machine_flags)]
    flags += ["--on", "board", "--port", session.link.port.name] if session else ["--sim", request.simulator]
    flags += ["--rtl", request.options.rtl] if request.options.rtl else []
    flags += [f"--cycle-limit={request.options.cycle_limit}"] if request.options.cycle_limit else []
    flags += memory_flags(request.conditions)
    try:
        model = model_file(request.source) if _needs_source(mismatch, verification) else None
        if model:
            flags += [f"--dim={name}={size}" for name, size in (request.dims or {}).items()]
            flags += [f"--dtype={request.dtype}"] if request.dtype else []
            flags += [f"--signature={request.signature}"] if request.signature is not None else []
            flags += [f"--disable={name}" for name in request.disable]
        keep = Path(request.keep) if request.keep else None
        folder, replay = keep_reproducer(keep, program, inputs, mismatch, model, flags)
    except InputError as error:
        log.warning("No reproducer was kept: %s", error)
        return verification
    recorded = check.record(mismatch, folder / "waveform.vcd") if request.waveform else None
    return replace(verification, reproducer=folder, replay=replay, waveform=recorded)


def _needs_source(mismatch: Mismatch, verification: Verification) -> bool:
    """The binary alone shows a difference of the RTL, but has no oracle."""
    return mismatch.reference == verification.oracle


def model_file(source: "Path | Program | Variant") -> tuple[str, bytes] | None:
    """A name for a copy of the source, and its content."""
    if isinstance(source, Program):
        return None
    if not isinstance(source, Path):
        source = Path(source.module.at.source.path)
        if source.suffix.lower() != ".pto" or not source.is_file():
            return None
    if source.suffix.lower() == ".onnx":
        from tilewright.verification.compare.onnx_oracle import self_contained

        return "model.onnx", self_contained(source).SerializeToString()
    return f"model{source.suffix.lower()}", read_bytes(source)
