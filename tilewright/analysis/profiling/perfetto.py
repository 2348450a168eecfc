"""A profile in the Trace Event format, which Perfetto opens. A cycle is written as a microsecond."""

import json
from collections.abc import Iterator
from typing import Any

from tilewright.analysis.profiling.causes import limit_of
from tilewright.analysis.profiling.result import CYCLE_MODEL, Profile, source_name
from tilewright.analysis.profiling.traffic import host_work, written_bytes

Event = dict[str, Any]

_RUN, _FIRST_CORE = 1, 2
_LAYERS, _LIMITS, _HOST = 1, 2, 3


def trace_bytes(profile: Profile) -> bytes:
    about = {"file": profile.file, "arch": profile.report.arch, "time": "a microsecond stands for a cycle"}
    trace = {"traceEvents": [*_of_run(profile), *_of_cores(profile)], "otherData": about}
    text = json.dumps(trace, separators=(",", ":"))
    # Perfetto misreads a string that ends in a backslash, and some viewers paste a trace into a page.
    return text.replace(r"\\", r"\u005c").replace("<", r"\u003c").encode()


def _of_run(profile: Profile) -> Iterator[Event]:
    recording, source = profile.recording, source_name(profile.report.on)
    yield _name("process", _RUN, 0, f"{profile.file} on {profile.report.arch}")
    yield _name("thread", _RUN, _LAYERS, f"layers ({source})")
    yield _name("thread", _RUN, _LIMITS, f"critical path ({CYCLE_MODEL})")
    for first, end, index in recording.windows:
        layer = profile.layers[index]
        details = {"layer": index, "op": layer.op, "macs": layer.macs, f"limit ({CYCLE_MODEL})": layer.limit}
        yield _slice(_RUN, _LAYERS, first, end, layer.name, details)
    for first, end, causes, issued, _ in recording.path:
        place = {"core": issued.core, "pc": issued.pc} if issued else {}
        yield _slice(_RUN, _LIMITS, first, end, limit_of(causes) or "", {**causes, **place})
    if steps := host_work(recording):
        yield _name("thread", _RUN, _HOST, "host (not timed)")
    for step in steps:
        layer = profile.layers[step.layer]
        place = {"pid": _RUN, "tid": _HOST, "ts": step.cycle}
        yield {"ph": "i", "s": "t", **place, "name": layer.name, "args": {"op": layer.op}}


def _of_cores(profile: Profile) -> Iterator[Event]:
    """Slices on a track must nest or follow one another; a unit's follow one another."""
    machine, on = profile.machine, profile.report.on
    source = source_name(on) + f"; starts from the {CYCLE_MODEL}" * (on != "cycle")

    def track(core: int, unit: str) -> tuple[int, int]:
        # Perfetto takes a thread's number for the whole trace, not only for its process.
        return _FIRST_CORE + core, _HOST + 1 + core * len(machine.units) + machine.units[unit].index

    for core in range(machine.arch.cores):
        yield _name("process", _FIRST_CORE + core, 0, f"core {core} ({source})")
        yield from (
            _name("thread", *track(core, unit), unit) for unit in machine.units if unit != "sequencer"
        )
    for first, end, layer, kernel, issued in profile.recording.activities:
        details = {"layer": layer, "kernel": kernel, "pc": issued.pc}
        if issued.spec.unit in ("load", "store"):
            details["bytes"] = written_bytes(issued)
        yield _slice(*track(issued.core, issued.spec.unit), first, end, issued.spec.name, details)


def _name(kind: str, process: int, thread: int, name: str) -> Event:
    return {"ph": "M", "name": f"{kind}_name", "pid": process, "tid": thread, "args": {"name": name}}


def _slice(process: int, thread: int, first: int, end: int, name: str, args: Event) -> Event:
    place = {"pid": process, "tid": thread, "ts": first, "dur": end - first}
    return {"ph": "X", **place, "name": name, "args": args}
