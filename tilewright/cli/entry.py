"""Turns whatever ends a command into a message and an exit status."""

import logging
import signal
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from tilewright.cli.output import BAD_INPUT, FAILED, complain
from tilewright.files import protecting_inputs
from tilewright.isa.errors import InputError
from tilewright.isa.resources import ResourceError, check_memory

# They default to None, which Typer would import pydantic to check on the way to a command's `--help`.
_TYPERS_FLAGS = {"help": False, "install_completion": False, "show_completion": False}


def main(arguments: Sequence[str] | None = None) -> int:
    try:
        with (
            _progress_on_stderr(),
            _cleaning_up_when_terminated(),
            _naming_a_memory_cap(),
            protecting_inputs(),
        ):
            _dispatch(arguments)
    except SystemExit as ending:
        return int(ending.code or 0)
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        return 128 + signal.SIGPIPE
    except (InputError, OSError) as error:
        complain(f"error: {error}")
        return BAD_INPUT
    except MemoryError:
        complain("error: out of memory")
        return BAD_INPUT
    except ModuleNotFoundError as error:
        complain(f"error: {error.name} is not installed; `tilewright doctor` says how to get it")
        return BAD_INPUT
    except Exception as error:
        from tilewright.board.errors import LinkError
        from tilewright.fpga.errors import FlowError
        from tilewright.golden.machine.races import RaceError
        from tilewright.sim.errors import SimulationError

        if not isinstance(error, RaceError | SimulationError | LinkError | FlowError):
            raise
        complain(f"error: {error}")
        return FAILED
    return 0


def _dispatch(arguments: Sequence[str] | None) -> None:
    from tilewright.cli.commands import app

    for command in app.registered_commands:
        # Given outright, a summary is wrapped in the list of commands, not cut off.
        command.short_help = (command.callback.__doc__ or "").partition("\n")[0]
    groups = {str(group.name): _TYPERS_FLAGS for group in app.registered_groups}
    app(arguments, prog_name="tilewright", default_map=_TYPERS_FLAGS | groups)


@contextmanager
def _naming_a_memory_cap() -> Iterator[None]:
    """Under a cap, any library may fail in its own way."""
    try:
        yield
    except ResourceError:
        raise
    except Exception as error:
        check_memory(f"{type(error).__name__}: {error}")
        raise


@contextmanager
def _progress_on_stderr() -> Iterator[None]:
    log, handler = logging.getLogger("tilewright"), logging.StreamHandler(sys.stderr)
    level, propagate = log.level, log.propagate
    warned: set[str] = set()

    def is_new(record: logging.LogRecord) -> bool:
        """A command may read one model for each of several machines."""
        if record.levelno != logging.WARNING:
            return True
        message = record.getMessage()
        repeated = message in warned
        warned.add(message)
        return not repeated

    handler.addFilter(is_new)
    log.addHandler(handler)
    log.setLevel(logging.INFO)
    log.propagate = False
    try:
        yield
    finally:
        log.removeHandler(handler)
        log.setLevel(level)
        log.propagate = propagate


@contextmanager
def _cleaning_up_when_terminated() -> Iterator[None]:
    """As an exception, SIGTERM also ends the simulator and removes temporary files."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
