"""Tasks for the tests of workers, which import them by name."""

import os
import signal
import time
from pathlib import Path

from tilewright.isa.errors import InputError
from tilewright.workers.task import KEPT, Task, Unfit


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


def shout(folder, times=1):
    (folder / KEPT).mkdir()
    (folder / KEPT / "copy.txt").write_bytes((folder / "text").read_bytes())
    return (folder / "text").read_text().upper() * times


def shouting(name, text="a", weight=0, **arguments):
    return Task(name, shout, arguments, {"text": text.encode()}, weight)


def fail(folder, kind):
    raise {"bug": KeyError, "input": InputError, "unfit": Unfit}[kind](f"cannot use {folder / 'text'}")


def die(folder, once=None):
    if once is None or not Path(once).exists():
        if once:
            Path(once).touch()
        os.kill(os.getpid(), signal.SIGKILL)
    return "survived"


def hang_once(folder, marker):
    """The first time, it writes its worker's pid and its folder to `marker`, and waits to be killed."""
    if not Path(marker).exists():
        Path(f"{marker}.new").write_text(f"{os.getpid()}\n{folder}")
        os.rename(f"{marker}.new", marker)
        time.sleep(300)
    return os.getpid()


def hanging_worker(marker):
    eventually(marker.exists)
    pid, folder = marker.read_text().split("\n")
    return int(pid), Path(folder)
