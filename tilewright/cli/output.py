"""Results go to stdout and everything else to stderr."""

import json
import os
import signal
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from textwrap import indent
from typing import Any, Protocol, TypeVar

from tilewright.isa.errors import InputError

FAILED, BAD_INPUT = 1, 2
NAME_WIDTH = 36


class _Report(Protocol):
    def to_json(self) -> dict[str, Any]: ...


R = TypeVar("R", bound=_Report)


def printable(text: str) -> str:
    """Keeps a name from a model's file from sending control codes to the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else "?" for c in text)


def short_name(name: str) -> str:
    """Converters join the names of fused operators with `;`, and the end of a path says most."""
    first = printable(name.partition(";")[0] or name).replace("\n", "?")
    return first if len(first) <= NAME_WIDTH else f"...{first[3 - NAME_WIDTH :]}"


def counted(names: Iterable[str]) -> str:
    return ", ".join(name + f" x{count}" * (count > 1) for name, count in Counter(names).items())


def by_reason(reasons: Mapping[str, str | None]) -> list[str]:
    """A paragraph for each reason, under the machines that share it."""
    machines: dict[str, list[str]] = {}
    for name, reason in reasons.items():
        if reason:
            machines.setdefault(reason, []).append(name)
    return [f"{', '.join(names)}:\n{indent(reason, '  ')}" for reason, names in machines.items()]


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


def conclude(report: R, as_json: bool, as_text: Callable[[R], str], *, ok: bool = True) -> None:
    """Prints a command's report, and exits with `FAILED` unless it is `ok`."""
    if as_json:
        emit_json(report.to_json())
    else:
        emit(printable(as_text(report)))
    if not ok:
        sys.exit(FAILED)


def complain(message: str) -> None:
    print(printable(message), file=sys.stderr)
