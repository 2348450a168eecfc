"""Results go to stdout and everything else to stderr."""

import json
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

from tilewright.isa.errors import InputError

FAILED, BAD_INPUT = 1, 2


def printable(text: str) -> str:
    """Keeps a name from a model's file from sending control codes to the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else "?" for c in text)


def columns(rows: Sequence[Sequence[str]], right: Sequence[int] = ()) -> str:
    """A plain table. The columns numbered in `right` are aligned to the right."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            (cell.rjust if i in right else cell.ljust)(widths[i]) for i, cell in enumerate(row)
        ).rstrip()
        for row in rows
    )


def emit(text: str) -> None:
    encoding = sys.stdout.encoding or "utf-8"
    try:
        sys.stdout.write(text.encode(encoding, "replace").decode(encoding).removesuffix("\n") + "\n")
        sys.stdout.flush()
    except OSError as error:
        # Python flushes stdout again at exit, and would complain aloud.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        if isinstance(error, BrokenPipeError):
            sys.exit(128 + signal.SIGPIPE)
        raise InputError(f"cannot write the output: {error.strerror}") from None


def emit_json(result: dict[str, Any]) -> None:
    emit(json.dumps(result, indent=2))


def complain(message: str) -> None:
    print(printable(message), file=sys.stderr)
