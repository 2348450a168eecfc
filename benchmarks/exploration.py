"""How long `explore` takes over the MLPerf Tiny models."""

import json
import resource
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.tables import table
from benchmarks.workloads import network_path
from tilewright.verification.regress.workloads import NETWORKS

MACHINES, JOBS, TARGET_SECONDS = 50, 2, 600


def search_time(folder: Path) -> Iterator[str]:
    """The whole command, from its start to its end."""
    command = [sys.executable, "-m", "tilewright", "explore", *(str(network_path(name)) for name in NETWORKS)]
    command += [f"--count={MACHINES}", f"--jobs={JOBS}", "--json", "-o", str(folder / "exploration")]
    started, used = time.perf_counter(), _cpu_seconds()
    ran = subprocess.run(command, capture_output=True, text=True)
    seconds, used = time.perf_counter() - started, _cpu_seconds() - used
    if ran.returncode:
        raise SystemExit(f"explore failed:\n{ran.stderr}")
    found = json.loads(ran.stdout)
    timed = sum(point["cycles"] is not None for point in found["points"])
    yield table(
        ["`explore`", "Machines timed", "On the front", f"Seconds (target {TARGET_SECONDS})", "CPU seconds"],
        [
            [
                f"{len(NETWORKS)} MLPerf Tiny models, {JOBS} workers",
                timed,
                len(found["front"]),
                round(seconds),
                round(used),
            ]
        ],
    )


def _cpu_seconds() -> float:
    """Of the processes that have ended, with their workers."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
