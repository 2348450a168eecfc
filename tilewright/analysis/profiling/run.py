"""`profile`: runs a program, finds its limits, and tries the changes that may lift them."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from tilewright.analysis.profiling.layers import LayerProfile, layer_profiles
from tilewright.analysis.profiling.lines import line_profiles
from tilewright.analysis.profiling.page import page_bytes
from tilewright.analysis.profiling.perfetto import trace_bytes
from tilewright.analysis.profiling.recording import predict, record
from tilewright.analysis.profiling.remedies import Change
from tilewright.analysis.profiling.result import Profile
from tilewright.analysis.profiling.saved import SavedRun, read_saved
from tilewright.analysis.profiling.what_if import WhatIf, best_prediction, default_what_ifs, try_changes
from tilewright.files import File, protecting_inputs, reserve, write_files
from tilewright.isa.binary.program import Program
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.spec.loader import load_machine
from tilewright.report import Report, check_clock
from tilewright.runtime.backends import BACKENDS, TIMED, RunOptions
from tilewright.runtime.tensors import Inputs, resolve_inputs
from tilewright.sim.own_rtl import Rtl, as_one_file
from tilewright.sources import loading
from tilewright.sources.model import Model
from tilewright.sources.pto_program import Variant


@protecting_inputs()
def profile(
    source: "loading.Source",
    machine: Machine | None = None,
    *,
    on: str = "cycle",
    output: File | None = None,
    trace: File | None = None,
    compare: File | Machine | Profile | None = None,
    what_ifs: int | None = None,
    spec: File | None = None,
    inputs: Inputs = None,
    seed: int = 0,
    dims: Mapping[str, int] | None = None,
    dtype: str | None = None,
    signature: str | None = None,
    allow_host: bool = True,
    disable: Sequence[str] = (),
    rtl: Rtl = None,
    cycle_limit: int | None = None,
    clock_mhz: float | None = None,
    state: Mapping[str, str] | None = None,
    until: Sequence[str] = (),
    ops: "loading.Ops | None" = None,
) -> Profile:
    """Says where the cycles go, and writes the page to `output` and a file for Perfetto to `trace`.

    At most `what_ifs` changed machines are compiled for and timed: by default 4, or 2 for a large program.
    They are made from `spec`, which must be the specification of `machine`. `compare` is a machine or its
    name, settings such as `"bus.bits=128"`, a profile, or a file of an architecture or a saved profile.
    A machine fault is in the report.
    """
    spec_path = None if spec is None else Path(spec)
    machine = machine or load_machine(spec=spec_path)
    check_clock(clock_mhz)
    if on not in TIMED:
        raise InputError(f"cannot profile on '{on}'; choose from {', '.join(TIMED)}")
    if what_ifs is not None and what_ifs < 0:
        raise InputError(f"the number of what-ifs must not be negative, but is {what_ifs}")
    if (
        what_ifs != 0
        and load_machine(settings=machine.arch.settings, spec=spec_path).digest != machine.digest
    ):
        raise InputError("what-ifs need the machine's own specification; give it as `spec`, or `what_ifs=0`")
    writers = [(Path(path), write) for path, write in ((output, page_bytes), (trace, trace_bytes)) if path]
    reserve(*(path for path, _ in writers))
    other, edits = _other_side(compare, machine, spec_path), loading.edits_of(state, until, ops)

    def build(target: Machine) -> tuple[Program, list[Array]]:
        bound = loading.bind(source, dims, inputs, dtype, target, signature, edits)
        program = loading.load_program(bound, target, allow_host=allow_host, disable=disable, edits=edits)
        if isinstance(bound, Variant) and target is machine:
            # A program from the cache has no places in the source.
            program = bound.compilation(target, allow_host=allow_host, disable=disable).program
        return program, resolve_inputs(program.inputs, inputs, seed)

    subject = _Subject(_name_of(source), build, on, spec_path)
    result = subject.profile(machine, RunOptions(as_one_file(rtl), cycle_limit), what_ifs)
    if isinstance(other, Machine):
        try:
            second = subject.profile(other, RunOptions(cycle_limit=cycle_limit), 0)
        except InputError as error:
            raise InputError(f"--compare {other.arch.name}: {error}") from None
        other = second.saved()
    recording = replace(result.recording, report=replace(result.report, clock_mhz=clock_mhz))
    result = replace(result, compared=other, recording=recording)
    write_files({path: write(result) for path, write in writers})
    return result


@dataclass(frozen=True)
class _Subject:
    name: str
    build: Callable[[Machine], tuple[Program, list[Array]]]
    on: str
    spec: Path | None

    def profile(self, machine: Machine, options: RunOptions, what_ifs: int | None) -> Profile:
        backend = BACKENDS[self.on](machine, options)
        built = self.build(machine)
        recording = record(machine, *built, self.on, backend)
        layers, base = layer_profiles(machine.arch, recording), recording.modelled

        def run(change: Change) -> Report:
            changed = load_machine(settings=[*machine.arch.settings, *change.settings], spec=self.spec)
            return predict(changed, *self.build(changed))

        most = default_what_ifs(len(recording.activities)) if what_ifs is None else what_ifs
        most = 0 if recording.report.fault or base.fault else most
        tried = try_changes(base, [layer.remedies for layer in layers], run, most)
        return Profile(
            self.name,
            machine,
            [_advised(n, base, tried) for n in layers],
            tried,
            recording,
            lines=line_profiles(built[0], recording),
        )


def _advised(layer: LayerProfile, base: Report, tried: Sequence[WhatIf]) -> LayerProfile:
    own = best_prediction(base, tried, layer.index, layer.remedies)
    best = best_prediction(base, tried, layer.index, [each.change for each in tried])
    needed = best and best.helps and not (own and own.helps)
    return replace(layer, prediction=own, alternative=best if needed else None)


def _other_side(
    given: File | Machine | Profile | None, machine: Machine, spec: Path | None
) -> Machine | SavedRun | None:
    if given is None or isinstance(given, Machine):
        return given
    if isinstance(given, Profile):
        return given.saved()
    if Path(given).suffix.lower() in loading.SUFFIXES:
        raise InputError(
            f"--compare takes a machine or a saved profile, not {given}; profile it first, with -o F.html"
        )
    if saved := read_saved(Path(given)):
        return saved
    if isinstance(given, str) and "=" in given and not os.path.exists(given):
        settings = given.split(",")
        changed = load_machine(settings=[*machine.arch.settings, *settings], spec=spec)
        name = "+".join([machine.arch.name, *(setting.strip() for setting in settings)])
        return replace(changed, arch=replace(changed.arch, name=name))
    return load_machine(given if isinstance(given, str) else Path(given), spec=spec)


def _name_of(source: object) -> str:
    path = source.path if isinstance(source, Model) else source
    return Path(path).name if isinstance(path, str | os.PathLike) else "program"
