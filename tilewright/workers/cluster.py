"""Workers of a Dask cluster. Its scheduler runs a dead worker's tasks again."""

import logging
import time
import warnings
from asyncio import CancelledError
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any

from tilewright.isa.errors import InputError
from tilewright.sim.progress import Progress
from tilewright.workers.environment import code_key, environment
from tilewright.workers.task import Answer, Result, Task, perform

try:
    import distributed
except ImportError:
    raise InputError("--scheduler needs Dask\n  hint: pip install 'dask[distributed]'") from None

CONNECT_SECONDS = 3.0
#: How long a cluster may be without any worker.
PATIENCE_SECONDS = 120.0
_POLL_SECONDS = 0.5


class Cluster:
    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address

    def environment(self) -> str:
        """That of any one worker."""
        future = self._submit(environment)
        while not self._ended([future]):
            self._places()
        try:
            return str(future.result().key)
        except Exception as error:
            raise InputError(f"the cluster at {self._address} cannot run Tilewright: {error!r}") from None

    def answers(self, tasks: Sequence[Task]) -> Generator[Answer | None, None, None]:
        """Starts the tasks in order. None stands for a moment in which none has ended."""
        waiting, running = deque(tasks), dict[Any, Task]()
        while waiting or running:
            # Dask knows no task's length, and would queue a long one behind another while a worker idles.
            for _ in range(min(len(waiting), self._places() - len(running))):
                task = waiting.popleft()
                running[self._submit(_perform, _Parcel(task), code_key())] = task
            for future in self._ended(list(running)):
                yield self._answer(future, running.pop(future))
            yield None

    def _submit(self, function: Callable[..., Any], *arguments: Any) -> Any:
        with self._connected(), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            return self._client.submit(function, *arguments, pure=False)

    def _ended(self, futures: Sequence[Any]) -> list[Any]:
        # `distributed.wait` would need this client to be the process's default one.
        deadline = time.monotonic() + _POLL_SECONDS
        while not any(future.done() for future in futures) and time.monotonic() < deadline:
            time.sleep(_POLL_SECONDS / 25)
        return [future for future in futures if future.done()]

    def _answer(self, future: Any, task: Task) -> Answer:
        try:
            answer: Answer = future.result()
        except distributed.KilledWorker as error:
            return Answer(
                Result(task.name, error=f"{error.allowed_failures + 1} workers died while they ran it")
            )
        except (Exception, CancelledError) as error:
            self._places()
            raise InputError(f"the cluster at {self._address} could not run {task.name}: {error!r}") from None
        return answer

    def _places(self) -> int:
        """How many tasks the cluster runs at once. Waits until that is at least one."""
        since = time.monotonic()
        progress = Progress("waiting", lambda: f"the cluster at {self._address} has no worker")
        while True:
            with self._connected():
                if threads := sum(self._client.nthreads().values()):
                    return int(threads)
            if time.monotonic() - since > PATIENCE_SECONDS:
                raise InputError(
                    f"the cluster at {self._address} has had no worker for {PATIENCE_SECONDS:g} s"
                )
            progress.tick()
            time.sleep(_POLL_SECONDS)

    @contextmanager
    def _connected(self) -> Iterator[None]:
        lost = InputError(
            f"lost the Dask scheduler at {self._address}; the results so far are in the journal"
        )
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError) or self._client.status != "running":
                raise lost from None
            raise
        if self._client.status != "running":
            raise lost


class _Parcel:
    """Dask would take a dataclass apart, and look in it for the keys of other tasks."""

    def __init__(self, task: Task) -> None:
        self.task = task


def _perform(parcel: _Parcel, code: str) -> Answer:
    return perform(parcel.task, code)


@contextmanager
def cluster_at(address: str) -> Iterator[Cluster]:
    """On leaving, the tasks that have not started are dropped."""
    if not address.strip():
        raise InputError("--scheduler needs an address, such as tcp://HOST:8786")
    log = logging.getLogger("distributed")
    level = log.level
    log.setLevel(logging.CRITICAL)  # It prints a traceback for each error that it also raises.
    try:
        try:
            client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except Exception as error:
            raise InputError(f"cannot reach a Dask scheduler at {address}: {error}") from None
        try:
            yield Cluster(client, address)
        finally:
            with suppress(OSError):
                client.close(timeout=CONNECT_SECONDS)
    finally:
        log.setLevel(level)
