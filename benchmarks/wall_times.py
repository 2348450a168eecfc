"""Seconds and memory of the tools themselves."""

import statistics
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.long_programs import LONG_PROGRAMS
from benchmarks.tables import table
from benchmarks.workloads import network_path, workload_path
from tilewright import api
from tilewright.isa.pto.parser import parse
from tilewright.isa.pto.verifier import verify
from tilewright.isa.spec.loader import load_machine
from tilewright.verification.regress.workloads import NETWORKS, REFERENCE_CONVOLUTION, convolution

# A process starts with its parent's peak of memory, so commands get a small parent.
_METER = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print(used.ru_utime + used.ru_stime, used.ru_maxrss)
"""


def commands(folder: Path) -> Iterator[str]:
    api.run(network_path(NETWORKS[0]), on="verilator")  # Builds the simulator.
    runs = [("verify", NETWORKS[0], [])] + [
        ("compile", name, ["-o", folder / "out.twx"]) for name in NETWORKS
    ]
    rows = [[f"`{verb}` {name}", *_measure(verb, network_path(name), *flags)] for verb, name, flags in runs]
    yield table(["Command", "Seconds", "Peak MiB"], rows)
    yield _help_time()


def compile_scaling(folder: Path) -> Iterator[str]:
    measured = []
    for layers in (50, 500):
        path = folder / f"chain{layers}.tflite"
        path.write_bytes(convolution(16, 32, 32, 3, layers))
        seconds = min(_seconds(api.compile, path) for _ in range(3))
        tracemalloc.start()
        api.compile(path)
        measured.append((seconds, tracemalloc.get_traced_memory()[1]))
        tracemalloc.stop()
    time_ratio, memory_ratio = (long / short for short, long in zip(*measured, strict=True))
    yield (
        f"Compiling a chain of 500 convolutions takes {time_ratio:.1f} times the time and "
        f"{memory_ratio:.1f} times the memory of a chain of 50."
    )


def cycle_model_speed(folder: Path) -> Iterator[str]:
    machine = load_machine()
    run = partial(api.run, api.compile(workload_path(REFERENCE_CONVOLUTION, folder), machine), machine)
    # One run of the model is so short that its time varies by a half.
    before = [_seconds(run, on="cycle") for _ in range(5)]
    # A given limit spares the golden run that would otherwise be timed too.
    rtl = _seconds(run, on="verilator", cycle_limit=1 << 30)
    model = statistics.mean([*before, *(_seconds(run, on="cycle") for _ in range(5))])
    yield (
        f"On the reference convolution, compiling aside, the cycle model is {rtl / model:.0f} times as fast "
        f"as Verilator, which takes {rtl:.0f} s."
    )


def pto_scaling(folder: Path) -> Iterator[str]:
    def cpu_seconds(text: str, runs: int) -> float:
        start = time.process_time()
        for _ in range(runs):
            verify(parse(text))
        return (time.process_time() - start) / runs

    rows = []
    for name, write in LONG_PROGRAMS.items():
        # Both sizes are timed for as long and in turns, so that a busy machine slows them alike.
        rounds = [(cpu_seconds(write(10_000), 10), cpu_seconds(write(100_000), 1)) for _ in range(2)]
        short, long = map(min, zip(*rounds, strict=True))
        rows.append([name, f"{short:.2f}", f"{long:.1f}", f"{long / short:.1f}"])
    yield table(["PTO to parse and verify", "CPU seconds, 10,000 lines", "100,000 lines", "Ratio"], rows)


def _seconds(work: Callable[..., object], *arguments: object, **options: object) -> float:
    start = time.perf_counter()
    work(*arguments, **options)
    return time.perf_counter() - start


def _help_time(runs: int = 11) -> str:
    """CPU time, which other work on the machine changes least."""
    seconds = statistics.median(_usage("--help")[0] for _ in range(runs))
    return f"`tilewright --help` takes {seconds:.2f} s of CPU time, as the median of {runs} runs."


def _measure(*arguments: object) -> tuple[str, int]:
    """Wall seconds, and the peak memory of the command's largest process."""
    start = time.perf_counter()
    _, kib = _usage(*arguments)
    return f"{time.perf_counter() - start:.1f}", int(kib) // 1024


def _usage(*arguments: object) -> list[float]:
    """CPU seconds and peak KiB."""
    command = [sys.executable, "-m", "tilewright", *map(str, arguments)]
    ran = subprocess.run([sys.executable, "-S", "-c", _METER, *command], capture_output=True, text=True)
    if ran.returncode:
        raise SystemExit(f"{' '.join(command)} failed")
    return [float(figure) for figure in ran.stdout.split()]
