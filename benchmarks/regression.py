"""One worker against two on the same regression: `python -m benchmarks.regression [OPTIONS OF regress]`."""

import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from statistics import median
from typing import Any

from benchmarks.tables import table

#: No test may be longer than half the whole, or two workers could not share it.
SUITE = ("--arch", "g1,g2", "--exclude", "reference convolution", "--exclude", "g1/*GEMM")
TARGET = 1.7
_ROUNDS = 3
_MAY_DIFFER = ("seconds", "worker")


def _timed(folder: Path, jobs: int, options: Sequence[str]) -> tuple[float, list[dict[str, Any]]]:
    """The whole command, from its start to its end."""
    command = [
        sys.executable,
        "-m",
        "tilewright",
        "regress",
        *options,
        "--json",
        f"-j{jobs}",
        "-o",
        str(folder),
    ]
    started = time.perf_counter()
    ran = subprocess.run(command, capture_output=True, text=True)
    seconds = time.perf_counter() - started
    if ran.returncode:
        raise SystemExit(f"the regression failed:\n{ran.stderr}")
    tests = json.loads(ran.stdout)["tests"]
    return seconds, [{key: value for key, value in test.items() if key not in _MAY_DIFFER} for test in tests]


def scaling(folder: Path, options: Sequence[str] = SUITE) -> Iterator[str]:
    # This builds the simulators, if need be, outside the timing.
    (halt := folder / "warm-up.s").write_text("halt\n")
    _timed(folder / "warm-up", 1, [*options, "--add", str(halt), "--select", halt.name])
    runs = [_timed(folder / f"run{number}", jobs, options) for number, jobs in enumerate((1, 2) * _ROUNDS)]
    times, results = zip(*runs, strict=True)
    if any(found != results[0] for found in results):
        raise SystemExit("two workers gave other results than one")
    one, two = median(times[::2]), median(times[1::2])
    ran = sum(test["result"] == "passed" for test in results[0])
    heads = [f"Workers for {ran} tests", f"Seconds, median of {_ROUNDS}"]
    yield table(heads, [[1, f"{one:.1f}"], [2, f"{two:.1f}"]])
    yield f"Two workers are {one / two:.2f} times as fast as one (target {TARGET}), with the same results."


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        print(*scaling(Path(name), sys.argv[1:] or SUITE), sep="\n\n")
