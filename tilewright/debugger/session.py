"""Runs, stops and inspects a program."""

import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self

from tilewright.debugger.machine_target import MachineTarget
from tilewright.debugger.pto_target import PtoTarget
from tilewright.debugger.stops import Breakpoint, Stop
from tilewright.debugger.target import Event, Place, Target, UsageError, unknown
from tilewright.debugger.tracing import Trace
from tilewright.debugger.views import Expression, View, whole
from tilewright.debugger.watches import Hit, check_watch
from tilewright.files import File, check_writable, write_bytes
from tilewright.isa.dtypes import Array
from tilewright.isa.errors import InputError
from tilewright.isa.machine import Machine
from tilewright.isa.spec.loader import load_machine
from tilewright.runtime.tensors import Inputs, npz_bytes, resolve_inputs
from tilewright.sources import loading
from tilewright.sources.pto_program import Variant

Level = Literal["pto", "machine"]


@dataclass(frozen=True)
class Dump:
    """The keys of the arrays written, and how many iterations' values lay beyond the limit."""

    keys: tuple[str, ...]
    dropped: int


class Debugger:
    """Starts before the program's first operation. A bad request raises `UsageError`, an `InputError`.

    Ctrl-C raises `KeyboardInterrupt` between two steps, so the run can go on.
    """

    def __init__(
        self,
        source: "loading.Source",
        machine: Machine | None = None,
        *,
        level: Level | None = None,
        inputs: Inputs = None,
        seed: int = 0,
        dims: Mapping[str, int] | None = None,
        signature: str | None = None,
    ) -> None:
        bound = loading.bind(source, dims, inputs, machine=machine, signature=signature)
        self.level: Level = level or ("pto" if isinstance(bound, Variant) else "machine")
        self._start: Callable[[], Target]
        if self.level == "machine":
            machine = machine or load_machine()
            program = loading.load_program(bound, machine)
            self._start = partial(
                MachineTarget, machine, program, resolve_inputs(program.inputs, inputs, seed)
            )
        elif self.level != "pto":
            raise unknown("level", str(level), ("pto", "machine"))
        elif isinstance(bound, Variant):
            self._start = partial(PtoTarget, bound, resolve_inputs(bound.inputs, inputs, seed))
        else:
            hint = "`tilewright compile MODEL --emit tensor -o F.pto` gives a model as PTO"
            raise UsageError("--level pto needs a PTO program", hint)
        self.breakpoints: dict[int, Breakpoint] = {}
        #: Whether any run has, even one before a restart.
        self.has_faulted = False
        self._tests: dict[int, Callable[[Place], bool]] = {}
        self._watches: dict[int, Expression] = {}
        self._hits: list[Hit] = []
        self._numbered = 0
        self._trace: Trace | None = None
        self.restart()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if error and self._trace:
            trace, self._trace = self._trace, None
            trace.abandon(error)
        self.end_trace()

    @property
    def place(self) -> Place | None:
        return self._target.place

    @property
    def fault(self) -> str | None:
        return self._target.fault

    @property
    def finished(self) -> bool:
        return self.place is None

    def restart(self) -> Stop:
        """With the same inputs, breakpoints, watches and trace."""
        self._target = self._start()
        self._hits = []
        return self._stop()

    def step(self, count: int = 1) -> Stop:
        if count < 1:
            raise UsageError(f"cannot take {count} steps", "give a count of at least 1")
        return self._run(lambda taken, place: taken == count)

    def next(self) -> Stop:
        """A step that takes a whole loop, or any other body, as one."""
        start = self.place
        if start is None or start.name == "halt":
            return self.step()
        # Other cores take their turns meanwhile.
        return self._run(
            lambda _, place: place.depth <= start.depth and (place.core or 0) == (start.core or 0)
        )

    def resume(self) -> Stop:
        return self._run(lambda taken, place: False)

    def _run(self, is_done: Callable[[int, Place], bool]) -> Stop:
        target, taken, self._hits = self._target, 0, []
        target.observer = self._observe if self._watches or self._trace else None
        with _holding_interrupts() as interrupts:
            while target.place and not target.fault:
                target.advance()
                taken += 1
                self.has_faulted |= target.fault is not None
                self._write_trace()
                if (place := target.place) is None or target.fault:
                    break
                reached = tuple(number for number, test in self._tests.items() if test(place))
                if reached or self._hits or is_done(taken, place):
                    return self._stop(reached)
                if interrupts:
                    raise KeyboardInterrupt
        return self._stop()

    def _observe(self, event: Event) -> None:
        for number, expression in self._watches.items():
            self._hits += check_watch(number, expression, self._target, event)
        if self._trace:
            self._trace.add(event)

    def _write_trace(self) -> None:
        if self._trace:
            if self.fault and self.place:
                self._trace.add_fault(self.place, self.fault)
            try:
                self._trace.flush()
            except InputError:
                self._trace = None
                raise

    def _stop(self, reached: tuple[int, ...] = ()) -> Stop:
        self.has_faulted |= self.fault is not None
        for number in (*reached, *(hit.number for hit in self._hits)):
            self.breakpoints[number].hits += 1
        stop = partial(Stop, place=self.place, breakpoints=reached, hits=tuple(self._hits), fault=self.fault)
        if self.fault or self.finished:
            return stop("fault" if self.fault else "finished")
        return stop("watch" if self._hits else "breakpoint" if reached else "step")

    def break_at(self, where: int | str) -> Breakpoint:
        """A line or an operation's name; or a pc, `STEP:PC`, a mnemonic, `host` or `layer NAME`."""
        if not (words := str(where).strip()):
            what = "a line or an operation" if self.level == "pto" else "a pc, a mnemonic or `layer NAME`"
            raise UsageError("a breakpoint needs a place", f"give {what}")
        text, test = self._target.condition(words)
        added = self._add("breakpoint", text)
        self._tests[added.number] = test
        return added

    def watch(self, expression: str) -> Breakpoint:
        parsed = Expression.parse(expression)
        parsed.ranges(parsed.recast(self._target.find(parsed.name)))
        added = self._add("watch", parsed.text)
        self._watches[added.number] = parsed
        return added

    def _add(self, kind: Literal["breakpoint", "watch"], text: str) -> Breakpoint:
        self._numbered += 1
        return self.breakpoints.setdefault(self._numbered, Breakpoint(self._numbered, kind, text))

    def delete(self, *numbers: int) -> None:
        """Without numbers, all breakpoints and watches."""
        if missing := [number for number in numbers if number not in self.breakpoints]:
            raise UsageError(f"there is no breakpoint or watch {missing[0]}", "`breakpoints` lists them")
        for number in numbers or list(self.breakpoints):
            for table in (self.breakpoints, self._tests, self._watches):
                table.pop(number, None)

    def look(self, expression: str) -> View:
        """`NAME`, `NAME[SLICES]` or `NAME+OFFSET as TYPE[SHAPE]`."""
        parsed = Expression.parse(expression)
        return parsed.view(self._target.find(parsed.name))

    def names(self) -> dict[str, str]:
        """Each name that has a value, with its type."""
        types = {name: self._target.find(name).type for name in self._target.names()}
        return {name: str(kind) if kind.shape else kind.dtype for name, kind in types.items()}

    def operands(self) -> tuple[dict[str, Any], dict[str, View]]:
        """The attributes or fields of what is at `place`, and its operands by role."""
        if self.finished:
            raise UsageError("the program has finished", "`restart` begins it again")
        attributes, variables = self._target.operands()
        return attributes, {role: whole(variable) for role, variable in variables.items()}

    def frames(self) -> list[str]:
        return self._target.frames()

    def listing(self, around: int | None = None) -> list[str]:
        return self._target.listing(around)

    def registers(self) -> tuple[int, ...]:
        return self._machine_target("registers").memory.registers()

    def queues(self) -> dict[str, list[Place]]:
        """The instructions that wait in each unit's queue."""
        return self._machine_target("queues").queues()

    def tokens(self) -> dict[tuple[str, str], int]:
        """Those not yet taken, by producer and consumer."""
        return self._machine_target("tokens").tokens()

    def _machine_target(self, what: str) -> MachineTarget:
        if not isinstance(self._target, MachineTarget):
            raise UsageError(f"PTO has no {what}", "use --level machine")
        return self._target

    def outputs(self) -> dict[str, Array]:
        if not self.finished:
            raise UsageError("the program has not finished", "run it to its end first")
        return self._target.outputs()

    def intermediates(self) -> dict[str, Array]:
        """What `dump` writes."""
        return {key: array.copy() for key, array in self._target.intermediates()[0].items()}

    def dump(self, path: File) -> Dump:
        check_writable(Path(path))
        arrays, dropped = self._target.intermediates()
        write_bytes(Path(path), npz_bytes(arrays))
        return Dump(tuple(arrays), dropped)

    def trace(self, path: File) -> None:
        """Of all that runs from now on. The file appears at `end_trace`, or at the end of a `with` block."""
        check_writable(Path(path))
        self.end_trace()
        self._trace = Trace(Path(path))

    def end_trace(self) -> tuple[Path, int] | None:
        """The file and its number of records, if a trace was being written."""
        trace, self._trace = self._trace, None
        if trace is None:
            return None
        trace.close()
        return trace.path, trace.records


@contextmanager
def _holding_interrupts() -> Iterator[list[int]]:
    """Notes Ctrl-C instead of raising, since an exception within a step would end the run for good."""
    interrupts: list[int] = []
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield interrupts
        return
    signal.signal(signal.SIGINT, lambda number, _: interrupts.append(number))
    try:
        yield interrupts
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
