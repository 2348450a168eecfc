"""A real Dask scheduler and worker processes, on loopback."""

import json
import os
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from tests.support.worker_tasks import eventually

_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster(NamedTuple):
    address: str
    scheduler: subprocess.Popen
    workers: list[subprocess.Popen]


@contextmanager
def dask_cluster(folder, variables=({}, {})):
    """A worker for each of `variables`, with those in its environment and a working folder of its own."""
    with ExitStack() as stack:

        def start(name, program, *arguments, extra=None):
            (folder / name).mkdir()
            root = {"PYTHONPATH": os.pathsep.join([str(Path(__file__).parent.parent), *sys.path])}
            process = subprocess.Popen(
                [sys.executable, "-m", f"distributed.cli.dask_{program}", *arguments, *_LOOPBACK],
                cwd=folder / name,
                env=os.environ | root | {"TMPDIR": str(folder / name)} | (extra or {}),
                stdout=stack.enter_context((folder / f"{name}.log").open("w")),
                stderr=subprocess.STDOUT,
            )
            stack.enter_context(process)
            stack.callback(process.kill)
            return process

        def address():
            with suppress(OSError, ValueError):
                return json.loads((folder / "scheduler" / "file.json").read_text())["address"]

        scheduler = start("scheduler", "scheduler", "--port", "0", "--scheduler-file", "file.json")
        flags = [eventually(address), "--nthreads", "1", "--no-nanny"]
        workers = [start(f"worker{i}", "worker", *flags, extra=each) for i, each in enumerate(variables)]
        eventually(lambda: (folder / "scheduler.log").read_text().count("Starting worker") == len(workers))
        yield Cluster(address(), scheduler, workers)
