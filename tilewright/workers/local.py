"""Workers that are processes of this computer."""

import os
import socket
import sys
from collections import Counter, deque
from collections.abc import Generator, Sequence
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection, wait
from pathlib import Path

from tilewright.isa.resources import check_memory, check_room, temporary_folder
from tilewright.sim.errors import log_tail
from tilewright.sim.processes import child
from tilewright.workers.environment import environment
from tilewright.workers.task import Answer, Result, Task

#: A task that has seen this many workers die is taken to be the cause.
ATTEMPTS = 3
_POLL_SECONDS = 0.5


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class _Worker:
    """It is killed on closing, with all that it started, and its temporary files are removed."""

    def __init__(self) -> None:
        ours, theirs = socket.socketpair()
        with ExitStack() as stack, theirs:
            self.connection = stack.enter_context(Connection(ours.detach()))
            folder = stack.enter_context(temporary_folder("worker"))
            self.log = folder / "worker.log"
            # A library's own threads would only take cores from the other workers.
            variables = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", **os.environ}
            variables |= {
                "TMPDIR": str(folder),
                "PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path)),
            }
            command = [sys.executable, "-P", "-m", "tilewright.workers.serve", str(theirs.fileno())]
            output = stack.enter_context(self.log.open("wb"))
            stack.enter_context(child(command, Path.cwd(), variables, output, pass_fds=[theirs.fileno()]))
            self.close = stack.pop_all().close


class LocalPool:
    """Its workers last until it is closed, as a new one takes a second to import the compiler."""

    def __init__(self, jobs: int) -> None:
        self._jobs = jobs
        self._idle: list[_Worker] = []
        self._started = ExitStack()

    def close(self) -> None:
        self._started.close()

    def environment(self) -> str:
        return environment().key

    def answers(self, tasks: Sequence[Task]) -> Generator[Answer | None, None, None]:
        """Starts the tasks in order. None stands for a moment in which none has ended."""
        waiting, deaths, idle = deque(tasks), Counter[str](), self._idle
        busy: dict[_Worker, Task] = {}
        while waiting or busy:
            while len(idle) < min(len(waiting), self._jobs - len(busy)):
                idle.append(_Worker())
                self._started.callback(idle[-1].close)
            while idle and waiting:
                worker = idle.pop()
                busy[worker] = waiting.popleft()
                with suppress(ConnectionError):  # A dead worker is noticed below.
                    worker.connection.send(busy[worker])
            ready = wait([worker.connection for worker in busy], _POLL_SECONDS)
            for worker in [worker for worker in busy if worker.connection in ready]:
                task = busy.pop(worker)
                try:
                    answer = worker.connection.recv()
                except (EOFError, OSError):
                    said = log_tail(worker.log)
                    check_room(worker.log.parent, said)
                    check_memory(said)
                    worker.close()
                    deaths[task.name] += 1
                    if deaths[task.name] < ATTEMPTS:
                        waiting.appendleft(task)
                        continue
                    error = f"{ATTEMPTS} workers died while they ran it\n{said}".rstrip()
                    answer = Answer(Result(task.name, error=error))
                else:
                    idle.append(worker)
                yield answer
            yield None
