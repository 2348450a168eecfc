"""Child processes that leave nothing behind."""

import os
import signal
import subprocess
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


@contextmanager
def process_group() -> Iterator[int]:
    """A group whose every process ends with the block, or with this process, however that dies."""
    # The leader waits for its input to close, which it does even after SIGKILL.
    command = ["/bin/sh", "-c", "read _; kill -KILL 0"]
    quiet = subprocess.DEVNULL
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, process_group=0
    ) as leader:
        try:
            yield leader.pid
        finally:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(leader.pid, signal.SIGKILL)


@contextmanager
def child(
    command: Sequence[str], folder: Path, environment: Mapping[str, str], output: IO[bytes]
) -> "Iterator[subprocess.Popen[bytes]]":
    """Starts a command. It ends with the block, and so does all that it started, such as make's compilers."""
    with (
        process_group() as group,
        subprocess.Popen(
            command,
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            process_group=group,
        ) as process,
    ):
        try:
            yield process
        finally:
            process.kill()
