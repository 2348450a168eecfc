"""The chain of instructions that sets a kernel's time, with a cause for each of its cycles."""

import math
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from tilewright.analysis.profiling.tally import Tally
from tilewright.golden.machine.sequencer import Issued
from tilewright.golden.timing.history import History
from tilewright.golden.timing.rates import drain_beats, matrix_passes, vector_steps
from tilewright.isa.machine import Architecture
from tilewright.isa.spec.hardware_contract import SLIDING_ACTIONS

_PORTS = {
    "load": (),
    "store": ("store",),
    "vector": ("vector", "folds"),
    "matrix": ("inputs", "weights", "parameters", "drain"),
}


class Stretch(NamedTuple):
    """The cycles from `first` to before `end`, all shared out among `causes`."""

    first: int
    end: int
    causes: Counter[str]
    issued: Issued | None = None
    kernel: int = 0

    def within(self, first: int, end: int) -> Counter[str]:
        """The causes of a part, as if they came one after another, so that the parts' add up exactly."""
        part: Counter[str] = Counter()
        at = self.first
        for cause, cycles in self.causes.items():
            part[cause] = min(at + cycles, end) - max(at, first)
            at += cycles
        return +part


def critical_path(arch: Architecture, history: History) -> list[Stretch]:
    """Goes back from the last retirement, always to what was waited for last. No cycle is left out."""
    blame, path = _Blame(arch, history), []
    now = history.outcome.counters["cycles"]
    span = max((each[-1] for each in history.spans.values() if each), key=lambda s: s.end, default=None)
    gap, reached = "issue", span.end if span else 0
    while True:
        if reached < now:
            path.append(Stretch(reached, now, Counter({gap: now - reached})))
            now = reached
        if span is None:
            return path[::-1]
        if span.first < now:
            path.append(Stretch(span.first, now, blame.causes(span.issued, span.first, now), span.issued))
            now = span.first
        gap = "issue" if span.issued_late else "pipeline"
        reached, span = span.released if span.after else 0, span.after


class _Blame:
    def __init__(self, arch: Architecture, history: History) -> None:
        self._arch = arch
        self._words = {unit: Tally(words) for unit, words in history.bus_words.items()}
        self._stalls = {
            (core, unit): Tally(stall for port in _PORTS[unit] for stall in history.bank_stalls[core, port])
            for core, unit in history.spans
        }

    def causes(self, issued: Issued, first: int, end: int) -> Counter[str]:
        causes: Counter[str] = Counter()
        left = end - first
        for cause, most in self._claims(issued, first, end):
            taken = min(max(most, 0), left)
            causes[cause] += taken
            left -= taken
        copies = issued.spec.action in self._words
        causes["latency" if copies else "pipeline"] = left
        return +causes

    def _claims(self, issued: Issued, first: int, end: int) -> Iterator[tuple[str, int]]:
        """Work comes first: a lost bank that hid behind it cost nothing."""
        spec, f, arch = issued.spec, issued.instruction.fields, self._arch
        if spec.action == "sync":
            return
        stalls = "banks", self._stalls[issued.core, spec.unit].between(first, end)
        if spec.unit in self._words:
            # Other cores' words count too, as a wider bus would move them sooner as well.
            yield from ((spec.unit, self._words[spec.unit].between(first, end)), stalls)
        elif spec.unit == "vector":
            yield from (("vector", vector_steps(arch, spec, f)), stalls)
        else:
            array = "depthwise" if spec.action in SLIDING_ACTIONS else "array"
            passes = matrix_passes(arch, spec.action, f)
            summing = f["groups"] * sum(count * slots for count, slots in passes)
            changing = f["groups"] * sum(count * max(arch.rows - slots, 0) for count, slots in passes)
            group_drain, slots = f["finish"] * math.prod(drain_beats(arch, f)), passes[-1][1]
            if f["groups"] * group_drain > summing + changing:
                yield from (("drain", f["groups"] * group_drain), stalls, (array, summing))
            else:
                # The last group's sums leave only from its last pass on.
                yield from ((array, summing), ("weights", changing), stalls, ("drain", group_drain - slots))
