"""From a failing case to a folder with a small source, a waveform and the command that replays it."""

import logging
import re
import shlex
from dataclasses import dataclass
from pathlib import Path

from tilewright.isa.errors import InputError
from tilewright.report import Mismatch
from tilewright.verification.compare.reproducer import keep_command, memory_flags
from tilewright.verification.fuzz.bench import Bench, outcome_of
from tilewright.verification.fuzz.case import INPUTS_FILE
from tilewright.verification.fuzz.report import FuzzFailure
from tilewright.verification.fuzz.shrinking import Failing, same_kind, shrink

log = logging.getLogger(__name__)

# Each costs a simulator's start.
_MOST_CONFIRMATIONS = 8


@dataclass(frozen=True)
class Origin:
    """Where a case came from. `first_seed` began its simulator's run, and `flags` shaped its cases."""

    bench: Bench
    kind: str
    seed: int
    first_seed: int
    flags: tuple[str, ...]

    def command(self, first_seed: int) -> list[str]:
        count = self.seed - first_seed + 1
        return [
            "tilewright",
            "fuzz",
            f"--kind={self.kind}",
            f"--seed={first_seed}",
            f"--count={count}",
            *self.flags,
        ]

    def unshrunk(self, mismatch: Mismatch) -> FuzzFailure:
        replay = shlex.join(map(str, [*self.command(self.first_seed), *self.bench.flags]))
        return FuzzFailure(self.bench.machine.arch.name, self.kind, self.seed, mismatch, replay)


def investigate(origin: Origin, failing: Failing, keep: Path | None, waveform: bool) -> FuzzFailure:
    bench, arch = origin.bench, origin.bench.machine.arch.name
    with bench.simulation() as simulation:
        trail = shrink(failing, lambda case: outcome_of(case, simulation))
    confirmed = _smallest_that_fails_alone(bench, trail)
    case, mismatch = confirmed or trail[-1]

    files = case.files()
    source, flags = next(iter(files)), getattr(case, "flags", ())
    by_verify = confirmed is not None and INPUTS_FILE in files and flags is not None
    words: list[str | Path]
    if by_verify:
        words = ["tilewright", "verify", Path(source), "--input", Path(INPUTS_FILE)]
        words += [*flags, *memory_flags(case.conditions)]
    else:
        alone = same_kind(mismatch, bench.alone(failing.case))
        words = [*origin.command(origin.seed if alone else origin.first_seed)]
    heading = f"The {origin.kind} of seed {origin.seed} on {arch}, shrunk in {len(trail) - 1} steps."
    files["mismatch.txt"] = f"{heading}\n{mismatch}\n".encode(errors="replace")
    name = re.sub(r"[^\w+=.-]", "_", f"{arch[-100:]}-{origin.kind}-{origin.seed}")
    try:
        folder, replay = keep_command(keep and keep / name, files, words, bench.flags)
    except InputError as error:
        log.warning("No reproducer was kept: %s", error)
        return origin.unshrunk(failing.mismatch)

    recorded = None
    if waveform and confirmed and mismatch.subject == "RTL":
        in_first_job = by_verify and not mismatch.kernel
        recorded = bench.record(case, mismatch.cycle if in_first_job else None, folder / "waveform.vcd")
    return FuzzFailure(arch, origin.kind, origin.seed, mismatch, replay, folder / source, recorded)


def _smallest_that_fails_alone(bench: Bench, trail: list[Failing]) -> Failing | None:
    """A failure may hang on one pattern of stalls, or on what earlier cases left behind."""
    first, *smaller = trail
    for case, expected in [*smaller[::-1][:_MOST_CONFIRMATIONS], first]:
        if (mismatch := bench.alone(case)) and same_kind(expected, mismatch):
            return Failing(case, mismatch)
    return None
