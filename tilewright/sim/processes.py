"""Child processes that leave nothing behind."""

import os
import signal
import subprocess
import time
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

_POLL_SECONDS = 0.05


@contextmanager
def _process_group() -> "Iterator[subprocess.Popen[bytes]]":
    """The leader of a group that ends with the block, or with this process, however that dies."""
    # The leader waits for its input to close, which it does even after SIGKILL.
    command = ["/bin/sh", "-c", "read _; kill -KILL 0"]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, process_group=0
    ) as leader:
        try:
            yield leader
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(leader.pid, signal.SIGKILL)


@contextmanager
def child(
    command: Sequence[str],
    folder: Path,
    environment: Mapping[str, str],
    output: IO[bytes],
    pass_fds: Sequence[int] = (),
) -> "Iterator[subprocess.Popen[bytes]]":
    """Starts a command. It ends with the block, and so does all that it started, such as make's compilers."""
    with (
        _process_group() as leader,
        subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=leader.pid,
            pass_fds=pass_fds,
        ) as process,
    ):
        try:
            yield process
        finally:
            process.kill()


def forked(work: Callable[[], object], tick: Callable[[], None]) -> None:
    """Does `work`, whose result is a file, in a copy of this process, for a library that starts children.

    If it fails, it is done again here, so that it raises its own error.
    """
    with _process_group() as leader:
        # Python's own hooks around a fork would swallow the exception that a signal raises.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT, signal.SIGTERM})
        # Python warns against forking beside other threads; the copy takes none of their locks.
        try:
            with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
                copy = os.fork()
        except OSError:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
            raise
        if copy == 0:
            try:
                assert leader.stdin
                os.setpgid(0, leader.pid)
                leader.stdin.close()
                work()
                os._exit(0)
            finally:
                os._exit(1)
        try:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)
            while not (ended := os.waitpid(copy, os.WNOHANG))[0]:
                time.sleep(_POLL_SECONDS)
                tick()
        except BaseException:
            with suppress(ProcessLookupError, ChildProcessError):
                os.kill(copy, signal.SIGKILL)
                os.waitpid(copy, 0)
            raise
    if ended[1]:
        work()
