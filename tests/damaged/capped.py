"""Reads files, each in a fork of this warmed-up process, with 2 GiB of address space and 5 s of CPU time.

A line `READER PATH` on stdin is answered by a line of JSON on stdout.
"""

import json
import logging
import os
import resource
import signal
import sys
import traceback
from pathlib import Path

import tilewright
from conftest import TINY_SETTINGS
from tilewright.fpga.board.description import load_board
from tilewright.isa.binary.program import TensorInfo
from tilewright.isa.errors import InputError
from tilewright.isa.spec.loader import load_machine
from tilewright.runtime.array_files import read_arrays
from tilewright.runtime.tensors import resolve_inputs

MEMORY_BYTES, CPU_SECONDS = 2 << 30, 5
MACHINE = load_machine("g1", settings=TINY_SETTINGS)
READERS = {
    "program": lambda path: tilewright.compile(path, MACHINE),
    "inputs": lambda path: resolve_inputs([TensorInfo("x", (4, 6), "f32")], path),
    "calibration": read_arrays,
    "spec": lambda path: load_machine(spec=path),
    "arch": load_machine,
    "board": load_board,
    # These two show that the caps bite.
    "hog": lambda path: bytearray(MEMORY_BYTES),
    "spin": lambda path: (resource.setrlimit(resource.RLIMIT_CPU, (1, 2)), sum(range(1 << 60))),
}


def attempt(reader, path):
    try:
        READERS[reader](Path(path))
    except InputError as error:
        cause = error
        while cause and not isinstance(cause, MemoryError):
            cause = cause.__cause__ or cause.__context__
        return "out of memory" if cause else "refused", str(error)[:3000]
    except BaseException as error:
        return "out of memory" if isinstance(error, MemoryError) else "crashed", traceback.format_exc()[
            -3000:
        ]
    return "accepted", ""


def capped(reader, path):
    answers, answer = os.pipe()
    if not (child := os.fork()):
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
        resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS + 1))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        os.write(answer, json.dumps(attempt(reader, path)).encode())
        os._exit(0)
    os.close(answer)
    with open(answers) as pipe:
        said = pipe.read()
    _, status, usage = os.wait4(child, 0)
    verdict, message = json.loads(said) if said else (signal.Signals(os.WTERMSIG(status)).name, "")
    return {
        "verdict": verdict,
        "message": message,
        "seconds": usage.ru_utime + usage.ru_stime,
        "kib": usage.ru_maxrss,
    }


if __name__ == "__main__":
    logging.disable()
    for line in sys.stdin:
        reader, path = line.rstrip("\n").split(" ", 1)
        if reader.startswith("+"):  # A sound file, which does here the imports that every fork would repeat.
            print(json.dumps(attempt(reader[1:], path)), flush=True)
        else:
            print(json.dumps(capped(reader, path)), flush=True)
